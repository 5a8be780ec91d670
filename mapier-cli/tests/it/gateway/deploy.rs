//! The unit and the nginx settings of `docs/deploy.md`, given to the real programs.

use std::path::Path;
use std::process::Command;

use super::Gateway;
use crate::run::{Running, TOKEN, sandbox};

/// A client behind TLS: it opens the stream, sends, and reads the verdict from both.
const CLIENT: &str = r"
import http.client, json, ssl, sys
context = ssl.create_default_context(cafile='site.pem')
def call(method, path, body=None, **headers):
    connection = http.client.HTTPSConnection('127.0.0.1', int(sys.argv[1]), context=context, timeout=80)
    connection.request(method, path, body and json.dumps(body), {'Authorization': 'Bearer ' + sys.argv[2], **headers})
    return connection.getresponse()
def field(stream, name):
    return next(line for line in map(bytes.decode, stream) if line.startswith(name + ': '))[len(name) + 2:].strip()
def next_verdict(stream):
    while field(stream, 'event') != 'verdict': pass
    return field(stream, 'data')

events = call('GET', '/v1/events')
start = field(events, 'id')
print(call('POST', '/v1/messages?wait=80s', {'key': 'order/1', 'conversation': 'c', 'text': 'Hi'}).read().decode())
print(next_verdict(events))
print(next_verdict(call('GET', '/v1/events', **{'Last-Event-ID': start})))
print(next_verdict(call('GET', '/v1/messages/order%2F1', Accept='text/event-stream')))
print(call('POST', '/v1/messages', {'text': 'x' * 300000}).read().decode())
print(call('GET', '/v1/messages', Authorization='').read().decode())
";

/// The page's code block in this language, with each first text of a pair replaced by the second.
fn block(language: &str, replacements: &[(&str, &str)]) -> String {
    let page = Path::new(env!("CARGO_MANIFEST_DIR")).join("../docs/deploy.md");
    let page = std::fs::read_to_string(page).unwrap();
    let block = page
        .split("```")
        .find_map(|block| block.strip_prefix(language));
    (replacements.iter()).fold(block.unwrap().to_owned(), |block, (from, to)| {
        assert!(block.contains(from), "the page has lost {from}");
        block.replace(from, to)
    })
}

#[tokio::test]
#[ignore = "needs systemd-analyze: cargo xtask test"]
async fn the_systemd_unit_is_valid_and_its_command_starts_a_gateway() {
    let (_sandbox, user) = sandbox().await;
    let unit = block(
        "ini",
        &[("/usr/local/bin/mapier", env!("CARGO_BIN_EXE_mapier"))],
    );
    let mut verify = user.program("systemd-analyze");
    verify
        .args(["verify", "--man=no"])
        .arg(user.file("mapier.service", &unit));
    let verified = Running::start(&mut verify).finish().await;
    verified.exits(0);
    // It only warns of a setting that it does not know.
    assert!(!verified.stderr.contains("mapier.service"), "{verified:?}");

    let command = unit
        .lines()
        .find(|line| line.starts_with("ExecStart="))
        .unwrap();
    let options: Vec<_> = command
        .split_once(" serve ")
        .unwrap()
        .1
        .split(' ')
        .collect();
    Gateway::start(&user, &options).await;
}

/// Stops nginx when it is dropped.
struct Nginx<'a>(&'a Path);

impl Nginx<'_> {
    fn run(&self, args: &[&str]) -> bool {
        // Debian installs it where only root's PATH looks.
        let path = format!("{}:/usr/sbin", std::env::var("PATH").unwrap());
        let mut nginx = Command::new("nginx");
        nginx
            .env("PATH", path)
            .arg("-p")
            .arg(self.0)
            .args(["-c", "nginx.conf", "-e", "error.log"]);
        nginx.args(args).status().expect("install nginx").success()
    }
}

impl Drop for Nginx<'_> {
    fn drop(&mut self) {
        self.run(&["-s", "stop"]);
    }
}

#[tokio::test]
#[ignore = "needs nginx: cargo xtask test"]
async fn messages_streams_and_refusals_pass_through_nginx() {
    let (_sandbox, user) = sandbox().await;
    let gateway = Gateway::start(&user, &[]).await;
    let key = rcgen::generate_simple_self_signed(["127.0.0.1".to_owned()]).unwrap();
    user.file(
        "site.pem",
        key.cert.pem() + &key.signing_key.serialize_pem(),
    );
    let address = std::net::TcpListener::bind("127.0.0.1:0")
        .and_then(|it| it.local_addr())
        .unwrap();
    let site = block(
        "nginx",
        &[
            ("127.0.0.1:8788", gateway.url.trim_start_matches("http://")),
            ("listen 443", &format!("listen {address}")),
            ("/etc/ssl/mapier/fullchain.pem", "site.pem"),
            ("/etc/ssl/mapier/key.pem", "site.pem"),
        ],
    );
    let paths = ["client_body", "proxy", "fastcgi", "uwsgi", "scgi"]
        .map(|it| format!("{it}_temp_path {it};"));
    let paths = paths.concat();
    user.file(
        "nginx.conf",
        format!("pid nginx.pid; events {{}} http {{ access_log off; {paths} {site} }}"),
    );
    let nginx = Nginx(user.home());
    // It succeeds only if it has got the port.
    assert!(
        nginx.run(&[]),
        "{:?}",
        std::fs::read_to_string(user.home().join("error.log"))
    );

    let mut client = user.program("python3");
    client.args(["-c", CLIENT, &address.port().to_string(), TOKEN]);
    let lines = Running::start(&mut client).finish().await.exits(0);
    assert_eq!(lines[0]["verdict"], "done");
    assert!(
        lines[1..4].iter().all(|line| *line == lines[0]),
        "{lines:#?}"
    );
    assert_eq!(
        [&lines[4]["code"], &lines[5]["code"]],
        ["body_too_large", "unauthorized"]
    );
}
