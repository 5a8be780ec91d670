//! The token, and pages of other origins.

use reqwest::Method;

use crate::support::{Fixture, Reply, RunningGateway, TOKEN, settings, text};

#[tokio::test]
async fn nothing_but_the_open_routes_answers_without_the_token() {
    let fixture = Fixture::new().await;
    let gateway = fixture.gateway().await;
    let api = gateway.get("/openapi.json").await.expect_json(200);
    let paths = api["paths"].as_object().unwrap().keys().map(String::as_str);
    let (longer, basic) = (format!("Bearer {TOKEN}x"), format!("Basic {TOKEN}"));
    for path in paths.chain(["/v1/nothing", "/healthz/"]) {
        if ["/readyz", "/healthz"].contains(&path) {
            Reply::fetch(gateway.without_token(Method::GET, path))
                .await
                .expect_json(200);
            continue;
        }
        let path = format!("{}?token={TOKEN}", path.replace(['{', '}'], ""));
        for method in [Method::GET, Method::POST, Method::DELETE, Method::OPTIONS] {
            for credentials in [
                None,
                Some("Bearer "),
                Some(TOKEN),
                Some(&longer),
                Some(&basic),
            ] {
                let mut request = gateway.without_token(method.clone(), &path);
                if let Some(credentials) = credentials {
                    request = request.header("authorization", credentials);
                }
                let reply = Reply::fetch(request.body(text("a").to_string())).await;
                reply.expect_problem(401, "unauthorized", "MAPIER_SERVE_TOKEN");
                assert_eq!(reply.headers["www-authenticate"], "Bearer");
            }
        }
    }
    gateway.get("/v1/messages/a").await.expect_json(404);
}

async fn preflight(gateway: &RunningGateway, origin: &str) -> Reply {
    let request = (gateway.without_token(Method::OPTIONS, "/v1/messages"))
        .header("origin", origin)
        .header("access-control-request-method", "POST")
        .header("access-control-request-headers", "authorization");
    Reply::fetch(request).await
}

#[tokio::test]
async fn a_page_of_another_origin_cannot_send_unless_it_is_allowed_and_has_the_token() {
    const ALLOWS: &str = "access-control-allow-origin";
    let fixture = Fixture::new().await;
    let (ours, theirs) = ("https://app.example", "https://other.example");
    let closed = fixture.gateway().await;
    let open = fixture
        .gateway_with(settings().allow_origins([ours.parse().unwrap()]))
        .await;
    for (gateway, origin) in [(&closed, ours), (&open, theirs), (&open, "null")] {
        assert!(
            !preflight(gateway, origin)
                .await
                .headers
                .contains_key(ALLOWS)
        );
    }
    // What a form can send, with no preflight.
    for (gateway, origin) in [(&closed, theirs), (&open, ours)] {
        let form = (gateway.without_token(Method::POST, "/v1/messages"))
            .header("origin", origin)
            .header("content-type", "text/plain")
            .header("cookie", format!("token={TOKEN}"));
        Reply::fetch(form.body(text("a").to_string()))
            .await
            .expect_json(401);
    }
    open.get("/v1/messages/a").await.expect_json(404);

    let granted = preflight(&open, ours).await;
    assert_eq!(granted.headers[ALLOWS], ours);
    assert!(
        !granted
            .headers
            .contains_key("access-control-allow-credentials")
    );
    let request = open
        .request(Method::POST, "/v1/messages")
        .header("origin", ours);
    assert_eq!(
        Reply::fetch(request.body(text("a").to_string()))
            .await
            .headers[ALLOWS],
        ours
    );
}

#[test]
fn settings_do_not_show_the_token() {
    assert!(!format!("{:?}", settings()).contains(TOKEN));
}
