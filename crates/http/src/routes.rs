//! What each path answers.

use std::borrow::Cow;
use std::str::FromStr;

use hyper::header::{ALLOW, HeaderValue, WWW_AUTHENTICATE};
use hyper::http::request::Parts;
use hyper::{Method, StatusCode};
use ruddle_engine::client::Peer;

use crate::answer::{Refusal, Response, ok};
use crate::{Site, clients, guard, keys, load, metrics, overview, probes};

macro_rules! page_files {
    ($($type:literal: $($name:literal),+;)+) => {
        &[$($(($name, $type, include_str!(concat!("../page/", $name)))),+),+]
    };
}

/// Names, types and contents. They hold no data, and are served before sign-in, since the page is what asks for it.
const PAGE: &[(&str, &str, &str)] = page_files! {
    "text/html; charset=utf-8": "index.html";
    "text/css; charset=utf-8": "style.css", "charts.css", "tables.css";
    "image/svg+xml": "icon.svg";
    "text/javascript; charset=utf-8":
        "main.js", "api.js", "chart.js", "clients.js", "dom.js", "format.js", "group.js", "keys.js", "load.js", "overview.js",
        "place.js", "series.js", "topology.js", "tree.js", "value.js";
};

/// The parameters after the `?`.
pub struct Query<'a>(&'a str);

impl Query<'_> {
    pub fn text(&self, name: &str) -> Option<Cow<'_, str>> {
        form_urlencoded::parse(self.0.as_bytes()).find(|(found, _)| found == name).map(|(_, value)| value)
    }

    /// Zero if it is missing.
    pub fn number<T: FromStr + Default>(&self, name: &str) -> Result<T, Refusal> {
        let number = self.text(name).map_or(Ok(T::default()), |text| text.parse());
        number.map_err(|_| Refusal::new(StatusCode::BAD_REQUEST, format!("The parameter '{name}' must be a number.")))
    }
}

impl Site {
    pub(crate) async fn respond(&self, peer: &Peer, request: &Parts) -> Response {
        let mut response = self.route(peer, request).await.unwrap_or_else(Refusal::into_response);
        let (name, value) = match response.status() {
            StatusCode::METHOD_NOT_ALLOWED => (ALLOW, "GET, HEAD"),
            // The page has a form of its own, and a challenge would put the browser's in front of it.
            StatusCode::UNAUTHORIZED if !request.uri.path().starts_with("/api/") => {
                (WWW_AUTHENTICATE, r#"Basic realm="Ruddle", charset="UTF-8""#)
            }
            _ => return response,
        };
        response.headers_mut().insert(name, HeaderValue::from_static(value));
        response
    }

    async fn route(&self, peer: &Peer, request: &Parts) -> Result<Response, Refusal> {
        if ![Method::GET, Method::HEAD].contains(&request.method) {
            return Err(Refusal::new(StatusCode::METHOD_NOT_ALLOWED, "This port is read-only."));
        }
        if let Some(answer) = probes::answer(&self.engine, request.uri.path()) {
            return answer;
        }
        guard::admit(&self.engine, peer, request)?;
        let (engine, query) = (&*self.engine, Query(request.uri.query().unwrap_or_default()));
        let viewer = || guard::refuse_other_sites(request).and_then(|()| guard::sign_in(engine, peer, request));
        let json = match request.uri.path() {
            "/metrics" => return Ok(ok(metrics::CONTENT_TYPE, metrics::render(engine, &viewer()?).await?)),
            "/api/overview" => overview::overview(self, &viewer()?, &query).await?,
            "/api/clients" => clients::list(&viewer()?, &query)?,
            "/api/keys" => keys::search(engine, &mut viewer()?, &query).await?,
            "/api/facts" => keys::facts_of(engine, &mut viewer()?, &query).await?,
            "/api/key" => keys::look_at(engine, &mut viewer()?, &query).await?,
            "/api/hot-keys" => load::hot_keys(&mut viewer()?).await?,
            "/api/survey" => load::survey(engine, &mut viewer()?, &query).await?,
            "/api/locks" => load::locks(engine, &mut viewer()?, &query).await?,
            path => return page_file(path),
        };
        Ok(ok("application/json", json.to_string()))
    }
}

fn page_file(path: &str) -> Result<Response, Refusal> {
    let wanted = if path == "/" { Some("index.html") } else { path.strip_prefix('/') };
    let file = PAGE.iter().find(|(name, ..)| Some(*name) == wanted);
    let &(_, content_type, content) = file.ok_or(Refusal::new(StatusCode::NOT_FOUND, "There is no such page."))?;
    Ok(ok(content_type, content))
}
