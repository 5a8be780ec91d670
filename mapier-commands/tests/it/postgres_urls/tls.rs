//! `sslmode` and the files that go with it.

use std::process::Command;

use rcgen::{
    BasicConstraints, CertificateParams, CertificateRevocationListParams, CertifiedIssuer, DnType,
    IsCa, KeyIdMethod, KeyPair, RevokedCertParams, date_time_ymd,
};

use super::server::{Server, run};
use super::{both_are_refused, both_connect, is_refused};

const HOST: &str = "db.test.invalid";
const ONLY_TLS: &str = "hostssl all all all trust";
const ONLY_PLAIN: &str = "hostnossl all all all trust";

type Authority = CertifiedIssuer<'static, KeyPair>;

fn subject(common_name: &str, names: &[&str]) -> CertificateParams {
    let names: Vec<_> = names.iter().map(ToString::to_string).collect();
    let mut subject = CertificateParams::new(names).unwrap();
    subject
        .distinguished_name
        .push(DnType::CommonName, common_name);
    subject
}

/// Writes `NAME.crt` and `NAME.key`, for a certificate like that of `openssl req -x509`.
fn self_signed(server: &Server, name: &str, mut subject: CertificateParams) -> Authority {
    subject.is_ca = IsCa::Ca(BasicConstraints::Unconstrained);
    let authority = Authority::self_signed(subject, KeyPair::generate().unwrap()).unwrap();
    server.write(&format!("{name}.crt"), authority.pem());
    server.write(&format!("{name}.key"), authority.key().serialize_pem());
    authority
}

fn issue(server: &Server, name: &str, subject: &CertificateParams, authority: &Authority) {
    let key = KeyPair::generate().unwrap();
    let certificate = subject.signed_by(&key, authority).unwrap();
    server.write(&format!("{name}.crt"), certificate.pem());
    server.write(&format!("{name}.key"), key.serialize_pem());
}

fn verified(server: &Server, host: &str, mode: &str, root: &str) -> String {
    server.url(host, &format!("sslmode={mode}&sslrootcert=~/{root}.crt"))
}

#[tokio::test]
#[ignore = "needs PostgreSQL"]
async fn each_sslmode_means_what_it_means_to_libpq() {
    let mut server = Server::new();
    self_signed(&server, "own", subject(HOST, &[]));
    self_signed(&server, "other", subject("other", &[]));
    server.restart_with_tls("own", ONLY_TLS, "");
    for query in [
        "",
        "sslmode=allow",
        "sslmode=prefer",
        "sslmode=require",
        "ssl=true",
    ] {
        both_connect(&server.url(HOST, query)).await;
    }
    both_are_refused(&server.url(HOST, "sslmode=disable"), "no encryption").await;
    for mode in ["verify-ca", "verify-full"] {
        both_are_refused(&server.url(HOST, &format!("sslmode={mode}")), "sslrootcert").await;
    }
    for mode in ["allow", "prefer", "require", "verify-ca", "verify-full"] {
        both_connect(&verified(&server, HOST, mode, "own")).await;
        both_are_refused(&verified(&server, HOST, mode, "other"), "certificate").await;
    }
    both_connect(&verified(&server, "other.invalid", "verify-ca", "own")).await;
    both_are_refused(
        &verified(&server, "other.invalid", "verify-full", "own"),
        "name",
    )
    .await;
    // Stricter than libpq, which would go on with no verification.
    is_refused(&verified(&server, HOST, "require", "absent"), "absent.crt").await;

    server.restart_with_tls("own", ONLY_PLAIN, "");
    both_connect(&server.url(HOST, "sslmode=prefer")).await;
    both_connect(&verified(&server, HOST, "prefer", "other")).await;
    both_are_refused(&server.url(HOST, "sslmode=require"), "SSL encryption").await;

    server.restart(ONLY_PLAIN, "");
    both_connect(&server.url(HOST, "sslmode=prefer")).await;
    both_are_refused(&server.url(HOST, "sslmode=require"), "sslmode=disable").await;
}

#[tokio::test]
#[ignore = "needs PostgreSQL"]
async fn names_dates_and_revocations_are_checked_as_libpq_checks_them() {
    let mut server = Server::new();
    let authority = self_signed(&server, "ca", subject("ca", &[]));
    let mut named = subject("common.invalid", &["*.test.invalid", "127.0.0.1"]);
    named.serial_number = Some(7.into());
    issue(&server, "named", &named, &authority);
    server.restart_with_tls("named", ONLY_TLS, "");
    let full = |server: &Server, host| verified(server, host, "verify-full", "ca");
    both_connect(&full(&server, HOST)).await;
    both_connect(&full(&server, "127.0.0.1")).await;
    for host in [
        "common.invalid",
        "a.db.test.invalid",
        "test.invalid",
        "127.0.0.2",
    ] {
        both_are_refused(&full(&server, host), "name").await;
        both_connect(&verified(&server, host, "verify-ca", "ca")).await;
    }

    let revoking = |serial: u64| {
        let list = CertificateRevocationListParams {
            this_update: date_time_ymd(2020, 1, 1),
            next_update: date_time_ymd(4000, 1, 1),
            crl_number: 1.into(),
            issuing_distribution_point: None,
            revoked_certs: vec![RevokedCertParams {
                serial_number: serial.into(),
                revocation_time: date_time_ymd(2020, 1, 1),
                reason_code: None,
                invalidity_date: None,
            }],
            key_identifier_method: KeyIdMethod::Sha256,
        };
        server.write("crl", list.signed_by(&authority).unwrap().pem().unwrap());
        server.url(
            HOST,
            "sslmode=verify-full&sslrootcert=~/ca.crt&sslcrl=~/crl",
        )
    };
    both_connect(&revoking(8)).await;
    both_are_refused(&revoking(7), "Revoked").await;

    issue(&server, "common", &subject(HOST, &[]), &authority);
    server.restart_with_tls("common", ONLY_TLS, "");
    both_connect(&full(&server, HOST)).await;
    // A wrong name must not hide a wrong issuer, even one that is named like the right one.
    self_signed(&server, "twin", subject("ca", &[]));
    both_are_refused(
        &verified(&server, "a.invalid", "verify-ca", "twin"),
        "certificate",
    )
    .await;

    let mut expired = subject(HOST, &[HOST]);
    expired.not_after = date_time_ymd(2020, 1, 1);
    self_signed(&server, "expired", expired);
    server.restart_with_tls("expired", ONLY_TLS, "");
    both_are_refused(&verified(&server, HOST, "verify-full", "expired"), "renew").await;
}

#[tokio::test]
#[ignore = "needs PostgreSQL"]
async fn a_client_certificate_logs_in() {
    let mut server = Server::new();
    let authority = self_signed(&server, "ca", subject("ca", &[]));
    issue(&server, "server", &subject(HOST, &[HOST]), &authority);
    issue(&server, "client", &subject("mapier", &[]), &authority);
    server.restart_with_tls(
        "server",
        "hostssl all all all cert",
        "ssl_ca_file = '../ca.crt'",
    );
    let url = |files| server.url(HOST, &format!("sslmode=require&{files}"));
    both_connect(&url("sslcert=~/client.crt&sslkey=~/client.key")).await;
    both_are_refused(&url(""), "client certificate").await;
    both_are_refused(&url("sslcert=~/client.crt"), "sslkey").await;
    both_are_refused(&url("sslcert=~/client.crt&sslkey=~/ca.key"), "not the key").await;
}

/// rcgen cannot make these. Before version 3.2, OpenSSL signs a request as X.509 v1.
#[tokio::test]
#[ignore = "needs PostgreSQL"]
async fn certificates_made_as_in_the_postgresql_manual_work() {
    let mut server = Server::new();
    let openssl = |args: String| {
        run(Command::new("openssl")
            .current_dir(server.home())
            .args(args.split(' ')));
    };
    for name in ["ca", "twin"] {
        openssl(format!(
            "req -new -x509 -nodes -subj /CN=ca -keyout {name}.key -out {name}.crt"
        ));
    }
    for (name, subject) in [("server", HOST), ("client", "mapier")] {
        openssl(format!(
            "req -new -nodes -subj /CN={subject} -keyout {name}.key -out csr"
        ));
        openssl(format!(
            "x509 -req -in csr -CA ca.crt -CAkey ca.key -CAcreateserial -out {name}.crt"
        ));
    }
    let access = "hostssl all all all scram-sha-256 clientcert=verify-full";
    server.restart_with_tls("server", access, "ssl_ca_file = '../ca.crt'");
    for version in ["TLSv1.2", "TLSv1.3"] {
        let url = |host, root| {
            let query = format!(
                "sslmode=verify-full&sslrootcert=~/{root}.crt&sslcert=~/client.crt&sslkey=~/client.key\
                 &ssl_max_protocol_version={version}&channel_binding=require&password=SECRET"
            );
            server.url(host, &query)
        };
        both_connect(&url(HOST, "ca")).await;
        both_are_refused(&url("other.invalid", "ca"), "name").await;
        both_are_refused(&url(HOST, "twin"), "certificate").await;
    }
}
