//! `--cert` and `--key`, against a server that demands a client certificate.

use std::sync::Arc;

use rcgen::{CertifiedKey, KeyPair, generate_simple_self_signed};
use rustls::pki_types::PrivateKeyDer;
use rustls::server::WebPkiClientVerifier;
use rustls::{RootCertStore, ServerConfig};
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::TcpListener;
use tokio_rustls::TlsAcceptor;

use crate::run::User;

type Identity = CertifiedKey<KeyPair>;

/// Sends one event to each client that presents `client`'s certificate. Returns the URL.
async fn serve(server: &Identity, client: &Identity) -> String {
    #[expect(deprecated, reason = "the program under test uses ring")]
    let provider = Arc::new(rustls::crypto::ring::default_provider());
    let mut roots = RootCertStore::empty();
    roots.add(client.cert.der().clone()).unwrap();
    let verifier = WebPkiClientVerifier::builder_with_provider(roots.into(), provider.clone());
    let key = PrivateKeyDer::try_from(server.signing_key.serialize_der()).unwrap();
    let config = ServerConfig::builder_with_provider(provider)
        .with_safe_default_protocol_versions()
        .unwrap()
        .with_client_cert_verifier(verifier.build().unwrap())
        .with_single_cert(vec![server.cert.der().clone()], key);
    let acceptor = TlsAcceptor::from(Arc::new(config.unwrap()));
    let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
    let url = format!("https://{}", listener.local_addr().unwrap());
    tokio::spawn(async move {
        while let Ok((socket, _)) = listener.accept().await {
            // Each socket is read to its end, so that no reset overtakes what was sent.
            match acceptor.accept(socket).into_fallible().await {
                Ok(mut stream) => {
                    _ = stream.read(&mut [0; 4096]).await;
                    let reply =
                        "HTTP/1.1 200 OK\r\ncontent-type: text/event-stream\r\n\r\ndata: a\n\n";
                    _ = stream.write_all(reply.as_bytes()).await;
                    _ = stream.shutdown().await;
                    _ = stream.read_to_end(&mut Vec::new()).await;
                }
                Err((_, mut socket)) => _ = socket.read_to_end(&mut Vec::new()).await,
            }
        }
    });
    url
}

#[tokio::test]
async fn a_client_certificate_comes_from_one_file_or_two() {
    let [server, client] =
        ["127.0.0.1", "client"].map(|name| generate_simple_self_signed([name.to_owned()]).unwrap());
    let url = serve(&server, &client).await;
    let user = User::of(&url);
    user.file("server.pem", server.cert.pem());
    user.file("server.key", server.signing_key.serialize_pem());
    user.file("client.pem", client.cert.pem());
    user.file("client.key", client.signing_key.serialize_pem());
    user.file(
        "both.pem",
        client.signing_key.serialize_pem() + &client.cert.pem(),
    );
    let tail = async |options: &[&str]| {
        let command = ["tail", &url, "--once", "--cacert", "server.pem"];
        user.run(&[&command, options].concat()).await
    };

    for options in [
        &["--cert", "client.pem", "--key", "client.key"][..],
        &["-E", "both.pem"],
    ] {
        assert_eq!(tail(options).await.exits(0)[0]["data"], "a");
    }
    tail(&[]).await.says("needs a client certificate").exits(1);
    tail(&["--cert", "client.pem"])
        .await
        .says("private key")
        .exits(1);
    let mismatched = tail(&["--cert", "client.pem", "--key", "server.key"]).await;
    mismatched.says("matching pair").exits(1);
    tail(&["--key", "client.key"]).await.says("--cert").exits(2);
}
