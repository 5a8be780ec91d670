//! The example's own process, over HTTP.

use std::process::Stdio;

use tokio::io::{AsyncBufReadExt, AsyncReadExt, AsyncWriteExt, BufReader};
use tokio::net::TcpStream;
use tokio::process::{Child, Command};

use crate::shop::{Shop, until};

#[tokio::test]
#[ignore = "needs PostgreSQL"]
async fn on_postgres_a_commit_sends_one_text_and_a_rollback_none() {
    let shop = Shop::on_postgres().await;
    let (_worker, service) = (shop.worker().await, Service::start(&shop).await);
    assert_eq!(reply(service.order(1, "sold out").await).await.0, 409);
    assert_eq!(reply(service.order(2, "teapot").await).await.0, 201);

    assert_eq!(shop.sent().await, ["order-2"]);
    assert_eq!(shop.sandbox.sent_with_text("Your teapot is on its way."), 1);
    assert_eq!(service.text_state(1).await.0, 404);
    assert_eq!(service.text_state(2).await, (200, "done".to_owned()));
}

#[tokio::test]
#[ignore = "needs PostgreSQL"]
async fn on_postgres_a_kill_just_after_the_commit_sends_one_text() {
    let shop = Shop::on_postgres().await;
    let mut service = Service::start(&shop).await;
    let _unread = service.order(1, "teapot").await;
    until(async || shop.ledger.status().await.unwrap().in_outbox == 1).await;
    service.process.kill().await.unwrap();

    // It starts only now, so nothing but the commit can have told it of the text.
    let _worker = shop.worker().await;
    assert_eq!(shop.sent().await, ["order-1"]);
    let service = Service::start(&shop).await;
    assert_eq!(reply(service.order(1, "teapot").await).await.0, 200);
    assert_eq!(shop.sent().await, ["order-1"]);
}

struct Service {
    process: Child,
    address: String,
}

impl Service {
    async fn start(shop: &Shop) -> Self {
        let mut process = Command::new(env!("CARGO_BIN_EXE_order-service"))
            .env("DATABASE_URL", &shop.location)
            .env("ADDRESS", "127.0.0.1:0")
            .stdout(Stdio::piped())
            .kill_on_drop(true)
            .spawn()
            .unwrap();
        let mut lines = BufReader::new(process.stdout.take().unwrap()).lines();
        let line = lines.next_line().await.unwrap().unwrap();
        let address = line.strip_prefix("listening on ").unwrap().to_owned();
        Self { process, address }
    }

    async fn order(&self, id: u32, item: &str) -> TcpStream {
        let body = format!(r#"{{"id": {id}, "conversation": "ann", "item": "{item}"}}"#);
        self.request("POST /orders", &body).await
    }

    async fn text_state(&self, id: u32) -> (u16, String) {
        reply(self.request(&format!("GET /orders/{id}/text"), "").await).await
    }

    async fn request(&self, target: &str, body: &str) -> TcpStream {
        let request = format!(
            "{target} HTTP/1.0\r\ncontent-type: application/json\r\ncontent-length: {}\r\n\r\n{body}",
            body.len()
        );
        let mut socket = TcpStream::connect(&self.address).await.unwrap();
        socket.write_all(request.as_bytes()).await.unwrap();
        socket
    }
}

/// The status and the body.
async fn reply(mut socket: TcpStream) -> (u16, String) {
    let mut reply = String::new();
    socket.read_to_string(&mut reply).await.unwrap();
    let (head, body) = reply.split_once("\r\n\r\n").unwrap();
    let status = head.split(' ').nth(1).unwrap();
    (status.parse().unwrap(), body.to_owned())
}
