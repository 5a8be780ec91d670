//! The installed nginx with its nchan module: one worker, and one channel kept in memory.

use std::fmt::Write;
use std::net::{SocketAddr, TcpListener};
use std::path::Path;
use std::process::Command;
use std::time::Duration;

use anyhow::{Context, Result, ensure};
use tempfile::TempDir;
use tokio::io::AsyncWriteExt;
use tokio::net::TcpStream;
use tokio::net::tcp::OwnedWriteHalf;

use crate::process::Process;

/// Where Debian puts them.
const NGINX: &str = "/usr/sbin/nginx";
const MODULE: &str = "/usr/lib/nginx/modules/ngx_nchan_module.so";

pub(crate) fn is_installed() -> bool {
    [NGINX, MODULE].iter().all(|file| Path::new(file).is_file())
}

pub(crate) struct Nchan {
    pub(crate) worker: Process,
    address: SocketAddr,
    publisher: OwnedWriteHalf,
    _nginx: Nginx,
}

/// Stops nginx when it is dropped.
struct Nginx(TempDir);

impl Nchan {
    pub(crate) async fn start() -> Result<Self> {
        let home = tempfile::tempdir()?;
        // If another program takes the port meanwhile, nginx fails to start.
        let address = TcpListener::bind("127.0.0.1:0")?.local_addr()?;
        let config = format!(
            "load_module {MODULE};
             pid nginx.pid; error_log error.log; worker_processes 1;
             events {{ worker_connections 12000; }}
             http {{
                 access_log off; keepalive_requests 1000000; keepalive_timeout 1h;
                 client_body_temp_path body; proxy_temp_path proxy; fastcgi_temp_path fastcgi;
                 scgi_temp_path scgi; uwsgi_temp_path uwsgi;
                 server {{
                     listen {address} backlog=4096;
                     nchan_channel_id events;
                     location = /publish {{ nchan_publisher; nchan_message_buffer_length 1000; }}
                     location = /events {{ nchan_subscriber eventsource; nchan_subscriber_first_message newest; }}
                 }}
             }}"
        );
        std::fs::write(home.path().join("nginx.conf"), config)?;
        run_nginx(home.path(), &[])?;
        let nginx = Nginx(home);
        tokio::time::sleep(Duration::from_secs(1)).await;
        let master = std::fs::read_to_string(nginx.0.path().join("nginx.pid"))?;
        let children = format!("/proc/{0}/task/{0}/children", master.trim());
        let worker = std::fs::read_to_string(children)?.trim().parse();

        let socket = TcpStream::connect(address).await?;
        socket.set_nodelay(true)?;
        let (mut answers, publisher) = socket.into_split();
        tokio::spawn(async move { tokio::io::copy(&mut answers, &mut tokio::io::sink()).await });
        Ok(Self {
            worker: Process(worker.context("nginx has no worker")?),
            address,
            publisher,
            _nginx: nginx,
        })
    }

    pub(crate) fn events_url(&self) -> String {
        format!("http://{}/events", self.address)
    }

    /// Pipelines the POSTs in one write, so that nchan gets a burst all at once, as the gateway does.
    pub(crate) async fn publish(&mut self, events: &[String]) -> Result<()> {
        let mut requests = String::new();
        for data in events {
            write!(
                requests,
                "POST /publish HTTP/1.1\r\nhost: nchan\r\nx-eventsource-event: message\r\n\
                 content-length: {}\r\n\r\n{data}",
                data.len()
            )?;
        }
        Ok(self.publisher.write_all(requests.as_bytes()).await?)
    }
}

impl Drop for Nginx {
    fn drop(&mut self) {
        if let Err(error) = run_nginx(self.0.path(), &["-s", "stop"]) {
            eprintln!("warning: {error}");
        }
    }
}

fn run_nginx(home: &Path, args: &[&str]) -> Result<()> {
    let mut nginx = Command::new(NGINX);
    nginx.arg("-p").arg(home);
    let output = nginx
        .args(["-c", "nginx.conf", "-e", "error.log"])
        .args(args)
        .output()?;
    let messages = String::from_utf8_lossy(&output.stderr);
    ensure!(output.status.success(), "nginx failed: {messages}");
    Ok(())
}
