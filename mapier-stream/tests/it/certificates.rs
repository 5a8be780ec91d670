//! Certificates as people make them, client certificates, and a caller's own TLS configuration.

use std::sync::Arc;

use mapier_stream::{
    Cause, ConfigError, Connector, ConnectorBuilder, Error, EventSource, Request,
    TransportErrorKind as Kind,
};
use rustls::server::WebPkiClientVerifier;
use rustls::{ClientConfig, RootCertStore};
use x509_cert::der::pem::LineEnding;
use x509_cert::der::{Decode, EncodePem};

use super::tls_server::{Identity, TlsServer, provider, server_builder};
use crate::peer::read;

/// `None` if the first event came, and otherwise what stopped the source.
async fn failure(url: &str, connector: ConnectorBuilder) -> Option<Kind> {
    let source = EventSource::builder(Request::get(url).unwrap()).connector(connector.build());
    match read(source).next().await.unwrap() {
        Ok(event) => {
            assert_eq!(event.message().unwrap().data(), "hello");
            None
        }
        Err(Error::Failed(cause)) => match *cause {
            Cause::Transport(error) => Some(error.kind()),
            other => panic!("{other:?}"),
        },
        Err(other) => panic!("{other:?}"),
    }
}

fn trusting(identity: &Identity) -> ConnectorBuilder {
    let builder = Connector::builder().extra_ca_pem(identity.certificate.as_bytes());
    builder.unwrap()
}

fn roots(identity: &Identity) -> RootCertStore {
    let mut roots = RootCertStore::empty();
    roots.add(identity.der()).unwrap();
    roots
}

#[tokio::test]
async fn a_servers_own_certificate_can_be_the_ca_while_its_name_and_dates_hold() {
    let mut expired = Identity::openssl_parameters("localhost");
    expired.not_after = rcgen::date_time_ymd(2020, 1, 1);
    for (parameters, expected) in [
        (Identity::openssl_parameters("localhost"), None),
        (
            Identity::openssl_parameters("other.test"),
            Some(Kind::Certificate),
        ),
        (expired, Some(Kind::Certificate)),
    ] {
        let (identity, same_name) = (Identity::new(&parameters), Identity::new(&parameters));
        let url = TlsServer::greeting(identity.server_config(&[])).await;
        assert_eq!(failure(&url, trusting(&identity)).await, expected);
        assert_eq!(
            failure(&url, trusting(&same_name)).await,
            Some(Kind::Certificate)
        );
    }
}

#[tokio::test]
async fn a_version_1_certificate_can_be_pinned_or_trusted_but_only_its_key_passes() {
    let mut identity = Identity::new(&Identity::openssl_parameters("localhost"));
    let mut certificate = x509_cert::Certificate::from_der(&identity.der()).unwrap();
    certificate.tbs_certificate.version = x509_cert::Version::V1;
    certificate.tbs_certificate.extensions = None;
    identity.certificate = certificate.to_pem(LineEnding::LF).unwrap();
    let pinned = || Connector::builder().pinned_certificate_pem(identity.certificate.as_bytes());
    let impostor = Identity {
        certificate: identity.certificate.clone(),
        key: Identity::self_signed().key,
    };
    for version in rustls::ALL_VERSIONS {
        for (server, expected) in [(&identity, None), (&impostor, Some(Kind::Certificate))] {
            let builder = rustls::ServerConfig::builder_with_provider(provider().into());
            let builder = builder.with_protocol_versions(&[version]).unwrap();
            let config = builder
                .with_no_client_auth()
                .with_cert_resolver(server.resolver());
            let url = TlsServer::greeting(config).await;
            assert_eq!(failure(&url, pinned().unwrap()).await, expected);
            assert_eq!(failure(&url, trusting(&identity)).await, expected);
        }
    }
}

#[tokio::test]
async fn a_server_with_no_cipher_in_common_is_called_that() {
    let identity = Identity::self_signed();
    let mut rsa_only = provider();
    (rsa_only.cipher_suites).retain(|suite| format!("{suite:?}").contains("ECDHE_RSA"));
    let builder = server_builder(rsa_only).with_no_client_auth();
    let url = TlsServer::greeting(builder.with_cert_resolver(identity.resolver())).await;
    assert_eq!(
        failure(&url, trusting(&identity)).await,
        Some(Kind::NoCommonCipher)
    );
}

#[tokio::test]
async fn a_client_certificate_is_presented_and_its_lack_is_named() {
    let [server, client, stranger] = [(); 3].map(|()| Identity::self_signed());
    let verifier =
        WebPkiClientVerifier::builder_with_provider(roots(&client).into(), provider().into());
    let builder = server_builder(provider()).with_client_cert_verifier(verifier.build().unwrap());
    let url = TlsServer::greeting(builder.with_cert_resolver(server.resolver())).await;
    let presenting = |certificate: &str, key: &str| {
        trusting(&server).client_certificate_pem(certificate.as_bytes(), key.as_bytes())
    };

    let one_file = format!("{}{}", client.key, client.certificate);
    assert_eq!(
        failure(&url, presenting(&one_file, &one_file).unwrap()).await,
        None
    );
    assert_eq!(
        failure(&url, trusting(&server)).await,
        Some(Kind::ClientCertificate)
    );
    let mismatched = presenting(&client.certificate, &stranger.key);
    assert!(matches!(mismatched, Err(ConfigError::PrivateKeyMismatch)));
    let keyless = presenting(&client.certificate, &client.certificate);
    assert!(matches!(keyless, Err(ConfigError::InvalidPrivateKey)));
}

#[tokio::test]
async fn a_callers_own_configuration_decides_whom_to_trust() {
    let (identity, other) = (Identity::self_signed(), Identity::self_signed());
    let url = TlsServer::greeting(identity.server_config(&[])).await;
    for (trusted, expected) in [(&identity, None), (&other, Some(Kind::Certificate))] {
        let builder = ClientConfig::builder_with_provider(Arc::new(provider()));
        let builder = builder.with_safe_default_protocol_versions().unwrap();
        let config = builder
            .with_root_certificates(roots(trusted))
            .with_no_client_auth();
        assert_eq!(
            failure(&url, trusting(&identity).tls_config(config)).await,
            expected
        );
    }
}

#[tokio::test]
async fn a_certificate_that_is_no_ca_is_trusted_only_for_itself() {
    let mut parameters = rcgen::CertificateParams::new(["localhost".to_owned()]).unwrap();
    parameters.is_ca = rcgen::IsCa::ExplicitNoCa;
    let own = Identity::new(&parameters);
    let issuer = rcgen::Issuer::new(
        parameters.clone(),
        rcgen::KeyPair::from_pem(&own.key).unwrap(),
    );
    let key = rcgen::KeyPair::generate().unwrap();
    let signed = Identity {
        certificate: parameters.signed_by(&key, &issuer).unwrap().pem(),
        key: key.serialize_pem(),
    };
    for (server, expected) in [(&own, None), (&signed, Some(Kind::Certificate))] {
        let url = TlsServer::greeting(server.server_config(&[])).await;
        assert_eq!(failure(&url, trusting(&own)).await, expected);
    }
}

#[tokio::test]
async fn a_wildcard_covers_neither_an_address_nor_a_top_level_domain() {
    for (name, host, expected) in [
        ("*.app.localhost", "a.app.localhost", None),
        ("*.localhost", "a.localhost", Some(Kind::Certificate)),
        ("*.0.0.1", "127.0.0.1", Some(Kind::Certificate)),
    ] {
        let identity = Identity::new(&Identity::openssl_parameters(name));
        let url = TlsServer::greeting(identity.server_config(&[])).await;
        let url = url.replace("localhost", host);
        assert_eq!(failure(&url, trusting(&identity)).await, expected);
    }
}
