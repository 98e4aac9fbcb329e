//! Calls the session API: the daemon's if one is running, or else the same routes in this process.

use std::net::SocketAddr;
use std::time::{Duration, Instant};

use anyhow::Result;
use axum::Router;
use axum::body::Body;
use axum::http::{Method, Request, Response, header, request};
use hyper_util::client::legacy;
use hyper_util::client::legacy::connect::HttpConnector;
use hyper_util::rt::TokioExecutor;
use percent_encoding::{NON_ALPHANUMERIC, utf8_percent_encode};
use serde::Serialize;
use serde::de::DeserializeOwned;
use tersely_engine::EngineError;
use tersely_gateway::config::Config;
use tersely_gateway::{Gateway, Home, HomeLock, Role};
use tersely_server::{Daemon, ErrorBody};
use tower::ServiceExt;

use crate::output::hinted;

/// How long to wait for another command to let go of the state folder, or for a daemon to be ready.
const PATIENCE: Duration = Duration::from_secs(10);
const RETRY: Duration = Duration::from_millis(20);

pub struct Client {
    token: String,
    transport: Transport,
}

enum Transport {
    Daemon(SocketAddr, Box<legacy::Client<HttpConnector, Body>>),
    InProcess(Daemon, Router),
}

impl Transport {
    fn daemon(address: SocketAddr) -> Self {
        Self::Daemon(address, legacy::Client::builder(TokioExecutor::new()).build_http().into())
    }
}

pub enum Owner {
    Us(HomeLock),
    Daemon(SocketAddr),
}

/// Takes the state folder, or finds the daemon that has it.
pub async fn claim(home: &Home) -> Result<Owner> {
    let started = Instant::now();
    loop {
        match (home.lock(), home.address()) {
            (Err(EngineError::Locked(_)), Some(address)) => return Ok(Owner::Daemon(address)),
            (Err(EngineError::Locked(_)), None) if started.elapsed() < PATIENCE => tokio::time::sleep(RETRY).await,
            (lock, _) => return Ok(Owner::Us(lock?)),
        }
    }
}

/// For a part of a path or a query.
pub fn escape(text: &str) -> String {
    utf8_percent_encode(text, NON_ALPHANUMERIC).to_string()
}

impl Client {
    pub fn of_daemon(home: &Home, address: SocketAddr) -> Result<Self> {
        Ok(Self { token: home.token()?, transport: Transport::daemon(address) })
    }

    /// Runs `work` with a client, and then waits for whatever it wrote in this process.
    pub async fn with<T>(home: Home, work: impl AsyncFnOnce(&Self) -> Result<T>) -> Result<T> {
        let transport = match claim(&home).await? {
            Owner::Daemon(address) => Transport::daemon(address),
            Owner::Us(lock) => {
                let gateway = Gateway::open(home.clone(), Config::load(&home)?, Role::Command(lock)).await?;
                let daemon = Daemon::start(gateway).await;
                Transport::InProcess(daemon.clone(), tersely_server::router(daemon))
            }
        };
        let client = Self { token: home.token()?, transport };
        let done = work(&client).await;
        if let Transport::InProcess(daemon, _) = client.transport {
            daemon.gateway().engine.shutdown().await;
        }
        done
    }

    /// The daemon's address, if one is running.
    pub fn daemon(&self) -> Option<SocketAddr> {
        match self.transport {
            Transport::Daemon(address, _) => Some(address),
            Transport::InProcess(..) => None,
        }
    }

    pub async fn get<T: DeserializeOwned>(&self, path: &str) -> Result<T> {
        json(self.send(Method::GET, path, Body::empty()).await?).await
    }

    pub async fn call<T: DeserializeOwned>(&self, method: Method, path: &str, body: &impl Serialize) -> Result<T> {
        json(self.send(method, path, serde_json::to_vec(body)?.into()).await?).await
    }

    /// The body of a successful answer, unread.
    pub async fn send(&self, method: Method, path: &str, body: Body) -> Result<Body> {
        let response = self.fetch(Request::builder().method(method), path, body).await?;
        if response.status().is_success() {
            return Ok(response.into_body());
        }
        Err(json::<ErrorBody>(response.into_body()).await?.error.into())
    }

    /// The answer, whatever its status.
    pub async fn fetch(&self, request: request::Builder, path: &str, body: Body) -> Result<Response<Body>> {
        let request = request.header(header::AUTHORIZATION, format!("Bearer {}", self.token));
        Ok(match &self.transport {
            Transport::InProcess(_, router) => {
                router.clone().oneshot(request.header(header::HOST, "localhost").uri(path).body(body)?).await?
            }
            Transport::Daemon(address, http) => {
                let answer = http.request(request.uri(format!("http://{address}{path}")).body(body)?).await;
                let gone =
                    |cause| hinted(format!("the daemon at {address} does not answer: {cause}"), "see `tersely logs`");
                answer.map_err(gone)?.map(Body::new)
            }
        })
    }
}

pub async fn json<T: DeserializeOwned>(body: Body) -> Result<T> {
    Ok(serde_json::from_slice(&axum::body::to_bytes(body, usize::MAX).await?)?)
}
