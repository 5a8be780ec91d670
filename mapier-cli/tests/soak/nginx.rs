//! The installed nginx as a reverse proxy on loopback, with TLS and HTTP/2.

use std::fmt::Write;
use std::net::TcpListener;
use std::path::Path;
use std::process::Command;

use anyhow::{Context, Result, ensure};
use tempfile::TempDir;
use url::{Position, Url};

pub(crate) struct Nginx {
    home: TempDir,
    urls: [String; 3],
    certificate: String,
}

impl Nginx {
    pub(crate) fn start(upstreams: &[String; 3]) -> Result<Self> {
        let home = tempfile::tempdir()?;
        let key = rcgen::generate_simple_self_signed(["127.0.0.1".to_owned()])?;
        std::fs::write(
            home.path().join("site.pem"),
            key.cert.pem() + &key.signing_key.serialize_pem(),
        )?;

        let (mut servers, mut urls) = (String::new(), upstreams.clone());
        for url in &mut urls {
            let upstream = Url::parse(url)?;
            let address = TcpListener::bind("127.0.0.1:0")?.local_addr()?;
            let origin = &upstream[..Position::BeforePath];
            writeln!(
                servers,
                "server {{ listen {address} ssl http2; location / {{ proxy_pass {origin}; }} }}"
            )?;
            *url = url.replace(origin, &format!("https://{address}"));
        }
        // A reload ends every client's connection: with a GOAWAY, and a second later by force.
        let config = format!(
            "pid nginx.pid; error_log error.log; worker_shutdown_timeout 1s; events {{}}
             http {{
                 log_format protocol $server_protocol; access_log access.log protocol;
                 client_body_temp_path body; proxy_temp_path proxy;
                 ssl_certificate site.pem; ssl_certificate_key site.pem;
                 proxy_http_version 1.1; proxy_buffering off; proxy_read_timeout 1h;
                 {servers}
             }}"
        );
        std::fs::write(home.path().join("nginx.conf"), config)?;
        run(home.path(), &[])?;
        Ok(Self {
            home,
            urls,
            certificate: key.cert.pem(),
        })
    }

    pub(crate) fn urls(&self) -> [String; 3] {
        self.urls.clone()
    }

    pub(crate) fn certificate(&self) -> String {
        self.certificate.clone()
    }

    pub(crate) fn reload(&self) {
        run(self.home.path(), &["-s", "reload"]).expect("nginx is running");
    }

    /// Fails if any request came by another version.
    pub(crate) fn count_http2_requests(&self) -> Result<usize> {
        let log = std::fs::read_to_string(self.home.path().join("access.log"))?;
        ensure!(
            log.lines().all(|protocol| protocol == "HTTP/2.0"),
            "a request did not use HTTP/2"
        );
        Ok(log.lines().count())
    }
}

impl Drop for Nginx {
    fn drop(&mut self) {
        if let Err(error) = run(self.home.path(), &["-s", "stop"]) {
            eprintln!("warning: {error}");
        }
    }
}

fn run(home: &Path, args: &[&str]) -> Result<()> {
    let mut nginx = Command::new("nginx");
    nginx
        .arg("-p")
        .arg(home)
        .args(["-c", "nginx.conf", "-e", "error.log"])
        .args(args);
    let status = nginx.status().context("cannot run nginx; install it")?;
    ensure!(
        status.success(),
        "nginx failed: {}",
        std::fs::read_to_string(home.join("error.log"))?
    );
    Ok(())
}
