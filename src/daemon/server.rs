//! The HTTP server for `/healthz`, `/readyz` and `/metrics`. No request changes anything.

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

/// The time limit for a connection, which serves one request. It equals Prometheus's default scrape
/// timeout.
const CONNECTION_TIMEOUT: Duration = Duration::from_secs(10);
/// This is far more than probes and scrapers need, and far below the usual limit of 1,024 open
/// files, which the calls to AWS also count against.
const MAX_CONNECTIONS: usize = 128;

pub async fn serve(listener: TcpListener, health: Arc<Health>, metrics: Arc<Metrics>) {
    let service = TowerToHyperService::new(routes(&health, metrics));
    let mut connections = VecDeque::<JoinHandle<_>>::new();
    loop {
        let Ok((stream, _)) = listener.accept().await else {
            sleep(Duration::from_millis(100)).await;
            continue;
        };
        // At the limit, close the oldest connection. Refusing new ones instead would let idle
        // clients lock out the probes.
        connections.retain(|connection| !connection.is_finished());
        if connections.len() >= MAX_CONNECTIONS
            && let Some(oldest) = connections.pop_front()
        {
            oldest.abort();
        }
        let connection = http1::Builder::new()
            .keep_alive(false)
            .serve_connection(TokioIo::new(stream), service.clone());
        connections.push_back(tokio::spawn(timeout(CONNECTION_TIMEOUT, connection)));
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
