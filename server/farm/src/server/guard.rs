//! No request passes the TCP port without a token, whatever its path.

use crate::server::tokens::{Grant, Tokens};
use crate::transport::REQUEST_HEADER;
use axum::body::Body;
use axum::extract::Request;
use axum::http::header::{AUTHORIZATION, CONTENT_TYPE, WWW_AUTHENTICATE};
use axum::http::{HeaderMap, StatusCode};
use axum::middleware::{Next, from_fn};
use axum::response::{IntoResponse, Response};
use axum::{BoxError, Router};
use base64::prelude::{BASE64_STANDARD, Engine};
use futures_util::StreamExt;
use shadercache_engine::{Caller, request_id};
use std::sync::Arc;

const REFUSAL: &str = "the token is missing or not in the farm's token file";

/// Puts the token's [`Grant`] and its [`Caller`] into each request's extensions.
pub fn guard(router: Router, tokens: Arc<Tokens>) -> Router {
    router.layer(from_fn(move |mut request: Request, next: Next| {
        let grant = token(request.headers()).and_then(|token| tokens.grant(&token));
        let tokens = tokens.clone();
        async move {
            let Some(grant) = grant else { return refuse(request.headers()) };
            request.headers_mut().remove(AUTHORIZATION);
            request.extensions_mut().insert(Caller::peer(
                grant.role,
                &grant.namespace,
                &grant.name,
            ));
            request.extensions_mut().insert(grant.clone());
            let id =
                request.headers().get(REQUEST_HEADER).and_then(|id| id.to_str().ok()?.parse().ok());
            request_id::scope(id, next.run(request.map(|body| while_granted(body, tokens, grant))))
                .await
        }
    }))
}

/// A stream can stay open for days, so each piece of it has to be checked again.
fn while_granted(body: Body, tokens: Arc<Tokens>, grant: Grant) -> Body {
    Body::from_stream(body.into_data_stream().map(move |piece| match tokens.still_holds(&grant) {
        true => piece.map_err(BoxError::from),
        false => Err(tonic::Status::unauthenticated(REFUSAL).into()),
    }))
}

/// A bearer token, or from a browser the password of basic authentication.
fn token(headers: &HeaderMap) -> Option<String> {
    let (scheme, value) = headers.get(AUTHORIZATION)?.to_str().ok()?.split_once(' ')?;
    match scheme.to_ascii_lowercase().as_str() {
        "bearer" => Some(value.trim().into()),
        "basic" => {
            let pair = String::from_utf8(BASE64_STANDARD.decode(value.trim()).ok()?).ok()?;
            Some(pair.split_once(':')?.1.into())
        }
        _ => None,
    }
}

fn refuse(headers: &HeaderMap) -> Response {
    let kind = headers.get(CONTENT_TYPE);
    if kind.is_some_and(|kind| kind.as_bytes().starts_with(b"application/grpc")) {
        return tonic::Status::unauthenticated(REFUSAL).into_http();
    }
    let challenge = [(WWW_AUTHENTICATE, "Basic realm=\"shadercache\"")];
    let advice = format!("{REFUSAL}; in a browser, give it as the password\n");
    (StatusCode::UNAUTHORIZED, challenge, advice).into_response()
}
