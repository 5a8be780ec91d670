//! `/openapi.json`, from the handlers' attributes.

use axum::Json;
use utoipa::openapi::security::{Http, HttpAuthScheme, SecurityScheme};
use utoipa::openapi::{self, Content, Ref, ResponseBuilder};
use utoipa::{Modify, OpenApi};

use crate::activity::Gap;
use crate::page;
use crate::problem::{self, Problem};
use crate::routes::{actions, events, health, list, message, send};

#[derive(OpenApi)]
#[openapi(
    info(title = "Mapier gateway"),
    paths(
        send::send,
        list::list,
        message::get_message,
        actions::cancel,
        actions::retry,
        actions::resolve,
        events::events,
        page::status::status,
        page::actions::cancel_batch,
        page::actions::retry_parked,
        health::readyz,
        health::healthz,
        health::metrics,
        document,
    ),
    components(schemas(Problem, Gap)),
    security(("token" = [])),
    modifiers(&CommonParts),
)]
struct Api;

/// What all routes have in common: the token, and problems.
struct CommonParts;

impl Modify for CommonParts {
    fn modify(&self, api: &mut openapi::OpenApi) {
        let bearer = SecurityScheme::Http(Http::new(HttpAuthScheme::Bearer));
        api.components
            .get_or_insert_default()
            .add_security_scheme("token", bearer);
        let problem = ResponseBuilder::new()
            .description("Why the request was refused")
            .content(
                problem::MEDIA_TYPE,
                Content::new(Some(Ref::from_schema_name("Problem"))),
            )
            .build();
        for path in api.paths.paths.values_mut() {
            for operation in [&mut path.get, &mut path.post].into_iter().flatten() {
                // By default a tag is the name of the handler's module.
                operation.tags = None;
                operation
                    .responses
                    .responses
                    .insert("default".to_owned(), problem.clone().into());
            }
        }
    }
}

/// This document
#[utoipa::path(get, path = "/openapi.json", responses((status = 200, description = "OpenAPI 3.1", body = Object)))]
pub(crate) async fn document() -> Json<openapi::OpenApi> {
    Json(Api::openapi())
}
