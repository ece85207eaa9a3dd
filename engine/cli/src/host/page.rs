//! The explorer's files. They hold no data, which the page asks for with its key.

use std::sync::Arc;

use axum::{Router, http::header, routing::get};

use super::Host;

/// Nothing is fetched from elsewhere, and no markup that stored text might hold could run.
const POLICY: &str = "default-src 'none'; script-src 'self'; style-src 'self'; connect-src 'self'; \
    img-src data:; base-uri 'none'; form-action 'none'; frame-ancestors 'none'";

const SCRIPT: &str = "text/javascript; charset=utf-8";

const FILES: [(&str, &str, &str); 11] = [
    ("/", "text/html; charset=utf-8", include_str!("../../page/index.html")),
    ("/style.css", "text/css; charset=utf-8", include_str!("../../page/style.css")),
    ("/api.js", SCRIPT, include_str!("../../page/api.js")),
    ("/app.js", SCRIPT, include_str!("../../page/app.js")),
    ("/dial.js", SCRIPT, include_str!("../../page/dial.js")),
    ("/diff.js", SCRIPT, include_str!("../../page/diff.js")),
    ("/dom.js", SCRIPT, include_str!("../../page/dom.js")),
    ("/filter.js", SCRIPT, include_str!("../../page/filter.js")),
    ("/history.js", SCRIPT, include_str!("../../page/history.js")),
    ("/rows.js", SCRIPT, include_str!("../../page/rows.js")),
    ("/state.js", SCRIPT, include_str!("../../page/state.js")),
];

pub(super) fn router() -> Router<Arc<Host>> {
    FILES.into_iter().fold(Router::new(), |router, (path, media_type, text)| {
        let headers = [
            (header::CONTENT_TYPE, media_type),
            (header::CONTENT_SECURITY_POLICY, POLICY),
            (header::CACHE_CONTROL, "no-cache"),
        ];
        router.route(path, get(move || std::future::ready((headers.clone(), text))))
    })
}
