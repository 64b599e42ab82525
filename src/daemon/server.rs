//! `/healthz`, `/readyz` and `/metrics`. Nothing here writes.

use std::collections::VecDeque;
use std::sync::Arc;
use std::time::Duration;

use axum::Router;
use axum::http::StatusCode;
use axum::http::header::CONTENT_TYPE;
use axum::routing::get;
use hyper::server::conn::http1;
use hyper_util::rt::TokioIo;
use hyper_util::service::TowerToHyperService;
use tokio::net::TcpListener;
use tokio::task::JoinHandle;
use tokio::time::{sleep, timeout};

use super::health::Health;
use super::metrics::Metrics;

/// For a whole connection, which serves one request. It is Prometheus's default scrape timeout.
const DEADLINE: Duration = Duration::from_secs(10);
/// Far above what probes and scrapers need, and far below the usual limit of 1,024 open files,
/// which calls to AWS share.
const MAX_CONNECTIONS: usize = 128;

pub async fn serve(listener: TcpListener, health: Arc<Health>, metrics: Arc<Metrics>) {
    let service = TowerToHyperService::new(routes(&health, metrics));
    let mut connections = VecDeque::<JoinHandle<_>>::new();
    loop {
        let Ok((stream, _)) = listener.accept().await else {
            sleep(Duration::from_millis(100)).await;
            continue;
        };
        // The oldest makes way. Refusing the newest would let silent clients lock the probes out.
        connections.retain(|connection| !connection.is_finished());
        if connections.len() >= MAX_CONNECTIONS
            && let Some(oldest) = connections.pop_front()
        {
            oldest.abort();
        }
        let connection = http1::Builder::new()
            .keep_alive(false)
            .serve_connection(TokioIo::new(stream), service.clone());
        connections.push_back(tokio::spawn(timeout(DEADLINE, connection)));
    }
}

fn routes(health: &Arc<Health>, metrics: Arc<Metrics>) -> Router {
    let probe = |test: fn(&Health) -> bool, otherwise: &'static str| {
        let health = health.clone();
        get(async move || {
            if test(&health) {
                (StatusCode::OK, "ok\n")
            } else {
                (StatusCode::SERVICE_UNAVAILABLE, otherwise)
            }
        })
    };
    let page = async move || {
        let page = metrics.page().map_err(|_| StatusCode::INTERNAL_SERVER_ERROR);
        ([(CONTENT_TYPE, "text/plain; version=0.0.4; charset=utf-8")], page)
    };
    Router::new()
        .route("/healthz", probe(Health::is_alive, "the loop is stuck\n"))
        .route("/readyz", probe(Health::is_ready, "starting or stopping\n"))
        .route("/metrics", get(page))
        .fallback(async || (StatusCode::NOT_FOUND, "try /healthz, /readyz or /metrics\n"))
}
