//! Who may ask, and under what name.

use std::net::IpAddr;

use base64::prelude::{BASE64_STANDARD, Engine as _};
use hyper::StatusCode;
use hyper::header::{AUTHORIZATION, HOST};
use hyper::http::request::Parts;
use hyper::http::uri::Authority;
use ruddle_admin::viewer::Viewer;
use ruddle_config::{ClientAuth, Settings};
use ruddle_engine::Engine;
use ruddle_engine::client::Peer;

use crate::answer::Refusal;

const PROTECTED_MODE: &str = "DENIED Ruddle is running in protected mode: no password is set, so it answers only this \
    machine. To answer others, set 'requirepass', or, if the network is trusted, 'protected-mode no'.";

const NEEDS_TLS: &str =
    "DENIED This server takes clients only over TLS, so it shows no data without. Set 'tls-http yes'.";

const NEEDS_CERTIFICATE: &str = "DENIED This server takes clients only on its Unix socket, so it shows no data to \
    whoever can open a port. Set 'port', or 'tls-http yes' with 'tls-auth-clients yes'.";

/// A proxy on this machine connects from it, and says with one of these that the request comes from elsewhere.
const PROXY_HEADERS: [&str; 4] = ["forwarded", "x-forwarded-for", "x-real-ip", "via"];

/// Whether somebody outside could have pointed this name at us. A web page from such a name would count as our own
/// to the browser, and could read a server that trusts its machine or network. An address cannot be pointed anywhere.
fn is_foreign(host: &str, settings: &Settings) -> bool {
    let host = host.strip_suffix('.').unwrap_or(host);
    let listed = settings.http_hosts.split(|&byte| byte == b' ').filter(|name| !name.is_empty());
    let bound = settings.bind.iter().map(|address| address.host.as_bytes()).filter(|&name| name != b"*");
    let mut known = listed.chain(bound).chain([&b"localhost"[..]]);
    let is_address = host.trim_matches(['[', ']']).parse::<IpAddr>().is_ok();
    !is_address && !known.any(|name| name == b"*" || name.eq_ignore_ascii_case(host.as_bytes()))
}

/// The checks that hold for every route but the probes.
pub fn admit(engine: &Engine, peer: &Peer, request: &Parts) -> Result<(), Refusal> {
    let settings = engine.settings.load();
    let is_local = peer.is_local && !PROXY_HEADERS.iter().any(|&name| request.headers.contains_key(name));
    if settings.protected_mode && !is_local && !engine.accounts.default_needs_password() {
        engine.stats.local().rejected_connections.add(1);
        return Err(Refusal::new(StatusCode::FORBIDDEN, PROTECTED_MODE));
    }
    let mut hosts = request.headers.get_all(HOST).iter().map(|host| Authority::try_from(host.as_bytes()));
    let (Some(Ok(authority)), None) = (hosts.next(), hosts.next()) else {
        return Err(Refusal::new(StatusCode::BAD_REQUEST, "The request needs one valid Host header."));
    };
    if is_foreign(authority.host(), &settings) {
        let advice = format!("This server is not known as '{}'. Add the name to http-hosts.", authority.host());
        return Err(Refusal::new(StatusCode::FORBIDDEN, advice));
    }
    Ok(())
}

/// A page from elsewhere cannot read our answers, but could time them, and so learn of keys by their patterns.
pub fn refuse_other_sites(request: &Parts) -> Result<(), Refusal> {
    match request.headers.get("sec-fetch-site").map(|site| site.as_bytes()) {
        None | Some(b"same-origin" | b"none") => Ok(()),
        Some(_) => Err(Refusal::new(StatusCode::FORBIDDEN, "Pages from other sites may not ask this.")),
    }
}

/// Data is shown only to one who has passed as much as the server's own ports ask for.
fn refuse_weaker_way(settings: &Settings, peer: &Peer) -> Result<(), Refusal> {
    let reason = match (settings.port, settings.tls_port) {
        (0, 0) if !peer.is_tls || settings.tls_auth_clients != ClientAuth::Yes => NEEDS_CERTIFICATE,
        (0, _) if !peer.is_tls => NEEDS_TLS,
        _ => return Ok(()),
    };
    Err(Refusal::new(StatusCode::FORBIDDEN, reason))
}

pub fn sign_in<'e>(engine: &'e Engine, peer: &Peer, request: &Parts) -> Result<Viewer<'e>, Refusal> {
    refuse_weaker_way(&engine.settings.load(), peer)?;
    let Some(header) = request.headers.get(AUTHORIZATION) else {
        return Ok(Viewer::sign_in(engine, peer.clone(), None)?);
    };
    let malformed = || Refusal::new(StatusCode::UNAUTHORIZED, "NOAUTH Use Basic authentication, with user:password.");
    let encoded = header.as_bytes().split_at_checked(6).filter(|(scheme, _)| scheme.eq_ignore_ascii_case(b"Basic "));
    let pair = encoded.and_then(|(_, encoded)| BASE64_STANDARD.decode(encoded).ok()).ok_or_else(malformed)?;
    let colon = pair.iter().position(|&byte| byte == b':').ok_or_else(malformed)?;
    Ok(Viewer::sign_in(engine, peer.clone(), Some((&pair[..colon], &pair[colon + 1..])))?)
}

#[cfg(test)]
mod tests {
    use std::sync::LazyLock;

    use ruddle_engine::{Commands, Host, Mode, Stop};

    use super::*;

    static NO_COMMANDS: LazyLock<Commands> = LazyLock::new(|| Commands::new([], ruddle_types::Registry::EMPTY));

    struct NoHost;

    impl Host for NoHost {
        fn stop(&self, _: Stop) {}
    }

    /// Only here can a request come from another machine.
    #[test]
    fn protected_mode_turns_other_machines_away_while_there_is_no_password() {
        let (request, ()) = hyper::Request::get("/").header(HOST, "localhost").body(()).unwrap().into_parts();
        for (protected_mode, password, is_local, is_admitted) in
            [(true, "", false, false), (true, "", true, true), (true, "secret", false, true), (false, "", false, true)]
        {
            let settings = Settings { protected_mode, requirepass: password.into(), ..Settings::default() };
            let engine =
                Engine::new(Mode::Standalone, &NO_COMMANDS, settings, Box::new(NoHost), |work| work()).unwrap();
            let status = admit(&engine, &Peer { is_local, ..Peer::default() }, &request).err().map(|it| it.status);
            assert_eq!(status, (!is_admitted).then_some(StatusCode::FORBIDDEN));
        }
    }
}
