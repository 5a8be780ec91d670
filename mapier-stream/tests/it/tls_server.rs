//! A TLS server whose certificate and settings a test chooses.

use std::sync::Arc;

use mapier_stream::Connector;
use rcgen::{BasicConstraints, CertificateParams, DnType, IsCa, KeyPair};
use rustls::crypto::CryptoProvider;
use rustls::pki_types::pem::PemObject;
use rustls::pki_types::{CertificateDer, PrivateKeyDer};
use rustls::sign::{CertifiedKey, SingleCertAndKey};
use rustls::{ServerConfig, WantsVerifier};
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::{TcpListener, TcpStream};
use tokio_rustls::{TlsAcceptor, server::TlsStream};

pub(super) struct Identity {
    pub(super) certificate: String,
    pub(super) key: String,
}

#[expect(deprecated, reason = "the crate under test uses ring")]
pub(super) fn provider() -> CryptoProvider {
    rustls::crypto::ring::default_provider()
}

pub(super) fn server_builder(
    provider: CryptoProvider,
) -> rustls::ConfigBuilder<ServerConfig, WantsVerifier> {
    let builder = ServerConfig::builder_with_provider(provider.into());
    builder.with_safe_default_protocol_versions().unwrap()
}

impl Identity {
    pub(super) fn new(parameters: &CertificateParams) -> Self {
        let key = KeyPair::generate().unwrap();
        Self {
            certificate: parameters.self_signed(&key).unwrap().pem(),
            key: key.serialize_pem(),
        }
    }

    pub(super) fn self_signed() -> Self {
        Self::new(&CertificateParams::new(["localhost".to_owned()]).unwrap())
    }

    /// What `openssl req -x509 -subj /CN=NAME` makes: a CA with no alternative names.
    pub(super) fn openssl_parameters(name: &str) -> CertificateParams {
        let mut parameters = CertificateParams::default();
        parameters.distinguished_name.push(DnType::CommonName, name);
        parameters.is_ca = IsCa::Ca(BasicConstraints::Unconstrained);
        parameters
    }

    pub(super) fn der(&self) -> CertificateDer<'static> {
        CertificateDer::from_pem_slice(self.certificate.as_bytes()).unwrap()
    }

    pub(super) fn resolver(&self) -> Arc<SingleCertAndKey> {
        let key = PrivateKeyDer::from_pem_slice(self.key.as_bytes()).unwrap();
        let key = provider().key_provider.load_private_key(key).unwrap();
        Arc::new(CertifiedKey::new(vec![self.der()], key).into())
    }

    pub(super) fn server_config(&self, protocols: &[&str]) -> ServerConfig {
        let builder = server_builder(provider()).with_no_client_auth();
        let mut config = builder.with_cert_resolver(self.resolver());
        config.alpn_protocols = protocols.iter().map(|&name| name.into()).collect();
        config
    }

    pub(super) fn pinned(&self) -> Connector {
        let builder = Connector::builder().pinned_certificate_pem(self.certificate.as_bytes());
        builder.unwrap().build()
    }
}

pub(super) struct TlsServer {
    pub(super) url: String,
    listener: TcpListener,
    acceptor: TlsAcceptor,
}

impl TlsServer {
    pub(super) async fn start(config: ServerConfig) -> Self {
        let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
        Self {
            url: format!(
                "https://localhost:{}",
                listener.local_addr().unwrap().port()
            ),
            listener,
            acceptor: Arc::new(config).into(),
        }
    }

    /// After a failed handshake the socket stays open, so that no reset overtakes the alert.
    pub(super) async fn accept(&self) -> Option<TlsStream<TcpStream>> {
        let socket = self.listener.accept().await.unwrap().0;
        match self.acceptor.accept(socket).into_fallible().await {
            Ok(stream) => Some(stream),
            Err((_, mut socket)) => {
                tokio::spawn(async move { socket.read_to_end(&mut Vec::new()).await });
                None
            }
        }
    }

    /// Answers each request with the event `hello`, in the background. Returns the URL.
    pub(super) async fn greeting(config: ServerConfig) -> String {
        let server = Self::start(config).await;
        let url = server.url.clone();
        tokio::spawn(async move {
            loop {
                let Some(mut stream) = server.accept().await else {
                    continue;
                };
                let reply =
                    b"HTTP/1.1 200 OK\r\nContent-Type: text/event-stream\r\n\r\ndata: hello\n\n";
                if stream.read(&mut [0; 4096]).await.is_ok() {
                    let _ = stream.write_all(reply).await;
                }
            }
        });
        url
    }
}
