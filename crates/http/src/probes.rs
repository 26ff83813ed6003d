//! The routes for orchestrators and load balancers.
//!
//! Those send no password, and any `Host` or none. So a probe passes no guard, and answers one word at most.

use hyper::StatusCode;
use ruddle_admin::health::{Probe, diagnose};
use ruddle_engine::Engine;

use crate::answer::{Refusal, Response, TEXT, ok};

/// There is none for a path that is no probe's.
pub fn answer(engine: &Engine, path: &str) -> Option<Result<Response, Refusal>> {
    let probe = match path {
        "/livez" => return Some(Ok(ok(TEXT, "OK\n"))),
        "/healthz" => Probe::Healthy,
        "/readyz" => Probe::Ready,
        "/writez" => Probe::Writable,
        _ => return None,
    };
    Some(match diagnose(engine).refusal(probe) {
        Some(code) => Err(Refusal::new(StatusCode::SERVICE_UNAVAILABLE, code)),
        None => Ok(ok(TEXT, "OK\n")),
    })
}
