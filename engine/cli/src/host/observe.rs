//! The host's log and its metrics.

use std::{
    io::{self, Write},
    sync::{Arc, mpsc},
    thread,
    time::{Duration, Instant},
};

use axum::{
    extract::{Request, State},
    http::{HeaderValue, header},
    middleware::Next,
    response::{IntoResponse, Response},
};
use brainlake::{Error, Result};
use prometheus_client::{
    encoding::text::encode,
    metrics::{
        counter::Counter,
        family::Family,
        gauge::ConstGauge,
        histogram::{Histogram, exponential_buckets},
    },
    registry::Registry,
};
use tracing::Level;
use tracing_subscriber::{filter::Targets, layer::SubscriberExt};

use super::{Host, routes::spelled};

/// How many lines wait for stderr. Any more are dropped, so that a full pipe never holds a request up.
const BACKLOG: usize = 8192;

#[derive(Clone)]
struct Lines(mpsc::SyncSender<Option<Vec<u8>>>);

impl Write for Lines {
    fn write(&mut self, line: &[u8]) -> io::Result<usize> {
        drop(self.0.try_send(Some(line.to_vec())));
        Ok(line.len())
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

/// Dropping it gives the last lines a moment to be written.
pub(super) struct Log(Lines, mpsc::Receiver<()>);

impl Drop for Log {
    fn drop(&mut self) {
        drop(self.0.0.try_send(None));
        let _ = self.1.recv_timeout(Duration::from_millis(500));
    }
}

pub(super) fn start_log(level: Level) -> Log {
    let ((sender, lines), (ended, end)) = (mpsc::sync_channel(BACKLOG), mpsc::channel());
    thread::spawn(move || {
        let _ended = ended;
        lines.iter().map_while(|line| line).for_each(|line: Vec<u8>| drop(io::stderr().write_all(&line)));
    });
    let (writer, ours) = (Lines(sender.clone()), Targets::new().with_target("brainlake", level));
    let format = tracing_subscriber::fmt::layer().with_target(false).with_writer(move || writer.clone());
    drop(tracing::subscriber::set_global_default(tracing_subscriber::registry().with(ours).with(format)));
    Log(Lines(sender), end)
}

/// The door that a response is from. Only names from the table become labels, so those are few.
#[derive(Clone, Copy)]
pub(super) struct Label(pub &'static str);

pub(super) struct Metrics {
    requests: Family<[(&'static str, String); 2], Counter>,
    seconds: Family<[(&'static str, String); 1], Histogram>,
}

impl Default for Metrics {
    fn default() -> Self {
        let seconds = Family::new_with_constructor(
            (|| Histogram::new(exponential_buckets(1e-4, 3.0, 13))) as fn() -> _,
        );
        Self { requests: Family::default(), seconds }
    }
}

pub(super) async fn record(State(host): State<Arc<Host>>, request: Request, next: Next) -> Response {
    let (began, method, uri) = (Instant::now(), request.method().clone(), request.uri().clone());
    let mut response = next.run(request).await;
    let (status, seconds) = (response.status().as_u16(), began.elapsed().as_secs_f64());
    let door = ("door", response.extensions().get::<Label>().map_or("none".into(), |label| spelled(label.0)));
    host.metrics.seconds.get_or_create(std::array::from_ref(&door)).observe(seconds);
    host.metrics.requests.get_or_create(&[door, ("status", status.to_string())]).inc();
    tracing::info!(%method, path = uri.path(), status, ms = %format_args!("{:.2}", seconds * 1e3));
    response.headers_mut().insert(header::X_CONTENT_TYPE_OPTIONS, HeaderValue::from_static("nosniff"));
    response
}

pub(super) fn metrics(host: &Host) -> Result<Response> {
    let (mut registry, mut text) = (Registry::with_prefix("brainlake"), String::new());
    registry.register("requests", "Requests answered", host.metrics.requests.clone());
    registry.register("request_seconds", "Time to the head of the response", host.metrics.seconds.clone());
    let [running, waiting, feeds] = host.work.load();
    let gauges = [
        ("requests_running", "Turns that are taken", running),
        ("requests_waiting", "Requests that wait for a turn", waiting),
        ("feeds_open", "Change feeds", feeds),
        ("brains_open", "Brains that are open", host.brains.count()),
    ];
    gauges
        .into_iter()
        .for_each(|(name, help, count)| registry.register(name, help, ConstGauge::new(count as i64)));
    encode(&mut text, &registry).map_err(Error::internal)?;
    Ok(([(header::CONTENT_TYPE, "application/openmetrics-text; version=1.0.0; charset=utf-8")], text)
        .into_response())
}
