//! An HTTP server that sends exactly the bytes it is told to, one answer a connection.

use std::collections::HashMap;
use std::sync::Arc;

use parking_lot::Mutex;
use serde_json::{Value, json};
use tokio::io::{AsyncBufReadExt, AsyncReadExt, AsyncWriteExt, BufReader};
use tokio::net::{TcpListener, TcpStream};
use tokio::sync::Notify;

#[derive(Clone)]
pub struct Answer {
    bytes: String,
    /// Whether to stay silent after the bytes, until the client leaves.
    stalls: bool,
}

impl Answer {
    /// Each of `headers` ends in CRLF.
    pub fn raw(status: u16, headers: &str, body: &str) -> Self {
        Self { bytes: format!("HTTP/1.1 {status} X\r\nconnection: close\r\n{headers}\r\n{body}"), stalls: false }
    }

    pub fn json(body: Value) -> Self {
        Self::raw(200, "content-type: application/json\r\n", &body.to_string())
    }

    /// An error that may be tried again at once.
    pub fn error(status: u16, message: &str) -> Self {
        Self::raw(status, "retry-after: 0\r\n", &json!({ "error": { "message": message } }).to_string())
    }

    /// A Chat Completions stream that says `text`, and then has `ending`.
    pub fn stream(text: &str, ending: &str) -> Self {
        let chunk = json!({ "choices": [{ "delta": { "content": text } }] });
        Self::raw(200, "content-type: text/event-stream\r\n", &format!("data: {chunk}\n\n{ending}"))
    }

    pub fn ok() -> Self {
        Self::stream("ok", "data: [DONE]\n\n")
    }

    pub fn then_stall(self) -> Self {
        Self { stalls: true, ..self }
    }
}

#[derive(Debug, Clone)]
pub struct Seen {
    pub path: String,
    /// The values of a repeated header are joined by commas.
    pub headers: HashMap<String, String>,
    pub body: Value,
}

pub struct Server {
    pub url: String,
    seen: Arc<Mutex<Vec<Seen>>>,
    /// Told when a client leaves a stalled answer.
    pub left: Arc<Notify>,
}

impl Server {
    /// Gives the answers in order, and the last one from then on.
    pub async fn scripted(answers: Vec<Answer>) -> Self {
        Self::start(move |at, _| answers[at.min(answers.len() - 1)].clone()).await
    }

    pub async fn with_pages(pages: Value) -> Self {
        Self::start(move |_, path| pages.get(path).cloned().map_or(Answer::error(404, ""), Answer::json)).await
    }

    pub fn seen(&self) -> Vec<Seen> {
        self.seen.lock().clone()
    }

    async fn start(answer: impl Fn(usize, &str) -> Answer + Send + 'static) -> Self {
        let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
        let server = Self {
            url: format!("http://{}", listener.local_addr().unwrap()),
            seen: Arc::default(),
            left: Arc::default(),
        };
        let (seen, left) = (server.seen.clone(), server.left.clone());
        tokio::spawn(async move {
            for at in 0.. {
                let mut socket = BufReader::new(listener.accept().await.unwrap().0);
                let request = read(&mut socket).await;
                let answer = answer(at, &request.path);
                seen.lock().push(request);
                socket.write_all(answer.bytes.as_bytes()).await.unwrap();
                if answer.stalls {
                    socket.read_u8().await.unwrap_err();
                    left.notify_one();
                }
            }
        });
        server
    }
}

async fn read(socket: &mut BufReader<TcpStream>) -> Seen {
    let mut lines = socket.lines();
    let path = lines.next_line().await.unwrap().unwrap().split(' ').nth(1).unwrap().to_owned();
    let mut headers = HashMap::<String, String>::new();
    while let Some((name, value)) = lines.next_line().await.unwrap().unwrap().split_once(": ") {
        headers.entry(name.to_owned()).and_modify(|all| *all += &format!(",{value}")).or_insert(value.to_owned());
    }
    let mut body = vec![0; headers.get("content-length").map_or(0, |length| length.parse().unwrap())];
    socket.read_exact(&mut body).await.unwrap();
    Seen { path, headers, body: serde_json::from_slice(&body).unwrap_or_default() }
}
