//! As much of a Kubernetes API server as one Lease needs. `.ci/checks/kubernetes.sh` uses a real one.

use std::sync::{Arc, Mutex};

use axum::Router;
use axum::http::{Method, StatusCode};
use serde_json::{Value, json};
use tokio::net::TcpListener;
use tokio::runtime::{Builder, Runtime};
use tokio::sync::watch;

pub struct LeaseApi {
    runtime: Runtime,
    store: Arc<Mutex<Store>>,
}

#[derive(Default)]
pub struct Store {
    pub lease: Option<Value>,
    version: u64,
}

/// One client's way to the server.
pub struct Link {
    pub kubeconfig: String,
    connected: watch::Sender<bool>,
}

impl Link {
    /// While it is cut, requests get no answer.
    pub fn set_connected(&self, connected: bool) {
        self.connected.send_replace(connected);
    }
}

impl LeaseApi {
    pub fn start() -> Self {
        let runtime = Builder::new_multi_thread().worker_threads(1).enable_all().build().unwrap();
        Self { runtime, store: Arc::default() }
    }

    pub fn with<T>(&self, work: impl FnOnce(&mut Store) -> T) -> T {
        work(&mut self.store.lock().unwrap())
    }

    pub fn link(&self) -> Link {
        let listener = self.runtime.block_on(TcpListener::bind("127.0.0.1:0")).unwrap();
        let kubeconfig = json!({
            "current-context": "test",
            "contexts": [{"name": "test", "context": {"cluster": "test"}}],
            "clusters": [{
                "name": "test",
                "cluster": {"server": format!("http://{}", listener.local_addr().unwrap())},
            }],
        });
        let (store, connected) = (self.store.clone(), watch::Sender::new(true));
        let link = connected.clone();
        let router = Router::new().fallback(async move |method: Method, body: String| {
            link.subscribe().wait_for(|connected| *connected).await.unwrap();
            let (status, reply) = store.lock().unwrap().answer(&method, &body);
            (status, reply.to_string())
        });
        self.runtime.spawn(axum::serve(listener, router).into_future());
        Link { kubeconfig: kubeconfig.to_string(), connected }
    }
}

impl Store {
    pub fn holder(&self) -> Option<String> {
        Some(self.lease.as_ref()?["spec"]["holderIdentity"].as_str()?.into())
    }

    pub fn put(&mut self, mut lease: Value) -> Value {
        self.version += 1;
        lease["metadata"]["resourceVersion"] = self.version.to_string().into();
        self.lease.insert(lease).clone()
    }

    fn answer(&mut self, method: &Method, body: &str) -> (StatusCode, Value) {
        let refuse = |status: StatusCode, reason| {
            (status, json!({"status": "Failure", "code": status.as_u16(), "reason": reason}))
        };
        let sent: Value = serde_json::from_str(body).unwrap_or_default();
        let version = |lease: &Value| lease["metadata"]["resourceVersion"].clone();
        match (method.as_str(), &self.lease) {
            ("GET", Some(lease)) => (StatusCode::OK, lease.clone()),
            ("POST", Some(_)) => refuse(StatusCode::CONFLICT, "AlreadyExists"),
            ("POST", None) => (StatusCode::CREATED, self.put(sent)),
            (_, None) => refuse(StatusCode::NOT_FOUND, "NotFound"),
            (_, Some(lease)) if version(lease) == version(&sent) => {
                (StatusCode::OK, self.put(sent))
            }
            _ => refuse(StatusCode::CONFLICT, "Conflict"),
        }
    }
}
