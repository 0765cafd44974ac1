//! No request passes this without a token that may make it, and none takes more than its share.

use super::access_log::{Access, Refusal};
use super::calls::Kind;
use super::meter::{Excess, Meter};
use super::replica::Replica;
use super::shares::{Resource, Share};
use super::tokens::{Grant, Tokens, default_name};
use crate::transport::REQUEST_HEADER;
use axum::body::Body;
use axum::extract::Request;
use axum::http::header::{AUTHORIZATION, CONTENT_TYPE, WWW_AUTHENTICATE};
use axum::http::{HeaderMap, StatusCode};
use axum::middleware::{Next, from_fn};
use axum::response::{IntoResponse, Response};
use axum::{BoxError, Router};
use base64::prelude::{BASE64_STANDARD, Engine};
use bytes::Bytes;
use futures_util::{StreamExt, TryStreamExt};
use http_body::{Body as _, Frame};
use http_body_util::{BodyStream, StreamBody};
use parking_lot::Mutex;
use shadercache_engine::{Caller, request_id};
use std::sync::Arc;
use std::time::Duration;
use tonic::Status;

/// How often a pipelined stream looks whether its token has room for another compile.
const ROOM_INTERVAL: Duration = Duration::from_millis(5);

/// Puts the token's [`Grant`] and its [`Caller`] into each request's extensions.
pub fn guard(router: Router, replica: &Arc<Replica>, tokens: &Arc<Tokens>) -> Router {
    let (replica, tokens) = (replica.clone(), tokens.clone());
    router.layer(from_fn(move |request: Request, next: Next| {
        let id =
            request.headers().get(REQUEST_HEADER).and_then(|id| id.to_str().ok()?.parse().ok());
        request_id::scope(id, serve(replica.clone(), tokens.clone(), request, next))
    }))
}

async fn serve(
    replica: Arc<Replica>,
    tokens: Arc<Tokens>,
    mut request: Request,
    next: Next,
) -> Response {
    let mut access = Access::begin(replica.clone(), &request);
    let (grant, share, meter) = match admit(&replica, &tokens, request.headers(), &mut access) {
        Ok(admitted) => admitted,
        Err(refusal) => return refuse(request.headers(), access, refusal),
    };
    request.headers_mut().remove(AUTHORIZATION);
    request.extensions_mut().insert(caller(&grant));
    request.extensions_mut().insert(grant.clone());
    let kind = access.call.kind;
    let call =
        Arc::new(OpenCall { tokens, grant, share, kind, state: Mutex::new((access, meter)) });
    let response = next.run(request.map(|body| call.clone().check_requests(body))).await;
    call.check_response(response)
}

fn admit(
    replica: &Replica,
    tokens: &Tokens,
    headers: &HeaderMap,
    access: &mut Access,
) -> Result<(Grant, Arc<Share>, Meter), Refusal> {
    let token = token(headers).ok_or(Refusal::NoToken)?;
    let Some(listed) = tokens.find(&token) else {
        access.token = default_name(&token);
        return Err(Refusal::UnknownToken);
    };
    access.token.clone_from(&listed.grant.name);
    access.namespace.clone_from(&listed.grant.namespace);
    if listed.has_expired() {
        return Err(Refusal::ExpiredToken);
    }
    let (grant, needed) = (listed.grant, access.call.role.ok_or(Refusal::LocalOnly)?);
    if grant.role < needed {
        return Err(Refusal::Role(needed));
    }
    let (share, largest) =
        (replica.shares.of(&caller(&grant)), replica.shares.largest_message(grant.role));
    let meter = Meter::start(&share, access.call.kind, largest).map_err(Excess::Full)?;
    Ok((grant, share, meter))
}

fn caller(grant: &Grant) -> Caller {
    Caller::peer(grant.role, &grant.namespace, &grant.name)
}

/// It lives as long as the body of the request or that of the response.
struct OpenCall {
    tokens: Arc<Tokens>,
    grant: Grant,
    share: Arc<Share>,
    kind: Kind,
    state: Mutex<(Access, Meter)>,
}

impl OpenCall {
    fn check_requests(self: Arc<Self>, body: Body) -> Body {
        let pieces = body.into_data_stream().map_err(BoxError::from);
        Body::from_stream(pieces.and_then(move |piece| self.clone().receive(piece)))
    }

    async fn receive(self: Arc<Self>, piece: Bytes) -> Result<Bytes, BoxError> {
        while self.kind == Kind::Pipelined && !self.share.has_room(Resource::Compiles) {
            tokio::time::sleep(ROOM_INTERVAL).await;
        }
        let (access, meter) = &mut *self.state.lock();
        // A stream can stay open for days, so its token is checked again for each piece.
        if !self.tokens.still_holds(&self.grant) {
            return Err(access.refuse(Refusal::RevokedToken).into());
        }
        access.received += piece.len() as u64;
        meter.receive(&piece).map_err(|excess| access.refuse(excess.into()))?;
        Ok(piece)
    }

    fn check_response(self: Arc<Self>, response: Response) -> Response {
        if is_grpc(response.headers()) {
            self.state.lock().0.note_grpc(response.headers());
        } else {
            let access = &mut self.state.lock().0;
            access.note_http(response.status());
            access.sent = response.body().size_hint().lower();
            return response;
        }
        // gRPC wants a response that is only headers to end with them.
        if response.body().is_end_stream() {
            return response;
        }
        response.map(|body| {
            let frames =
                BodyStream::new(body).map(move |frame| Ok::<_, BoxError>(self.send(frame?)?));
            Body::new(StreamBody::new(frames))
        })
    }

    /// A reply counts against the share until the peer has taken it.
    fn send(&self, frame: Frame<Bytes>) -> Result<Frame<Bytes>, Status> {
        let (access, meter) = &mut *self.state.lock();
        if let Some(trailers) = frame.trailers_ref() {
            access.note_grpc(trailers);
        }
        let Some(piece) = frame.data_ref() else { return Ok(frame) };
        meter.send(piece);
        match self.share.hold(piece.clone()) {
            Ok(piece) => {
                access.sent += piece.len() as u64;
                Ok(Frame::data(piece))
            }
            Err(full) => {
                let mut trailers = HeaderMap::new();
                access.refuse(Excess::Full(full).into()).add_header(&mut trailers)?;
                Ok(Frame::trailers(trailers))
            }
        }
    }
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

fn is_grpc(headers: &HeaderMap) -> bool {
    headers.get(CONTENT_TYPE).is_some_and(|kind| kind.as_bytes().starts_with(b"application/grpc"))
}

fn refuse(headers: &HeaderMap, mut access: Access, refusal: Refusal) -> Response {
    use Refusal::{ExpiredToken, LocalOnly, NoToken, RevokedToken, UnknownToken};
    let status = access.refuse(refusal);
    if is_grpc(headers) {
        return status.into_http();
    }
    let response = match refusal {
        NoToken | UnknownToken | ExpiredToken | RevokedToken => {
            let challenge = [(WWW_AUTHENTICATE, "Basic realm=\"shadercache\"")];
            let advice = format!("{refusal}; in a browser, give a token as the password\n");
            (StatusCode::UNAUTHORIZED, challenge, advice).into_response()
        }
        Refusal::Role(_) | LocalOnly => {
            (StatusCode::FORBIDDEN, format!("{refusal}\n")).into_response()
        }
        Refusal::Excess(_) => {
            (StatusCode::TOO_MANY_REQUESTS, format!("{refusal}\n")).into_response()
        }
    };
    access.note_http(response.status());
    response
}
