//! Pushes to an OTLP/HTTP receiver, on threads of its own, so that no receiver can stall collection.
//!
//! There is no queue. A request is retried until the next one is due, which includes all of its data.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::Relaxed;
use std::time::{Duration, Instant, SystemTime};

use anyhow::{Context, Result};
use hyper::body::Bytes;
use opentelemetry_proto::tonic::collector::metrics::v1::ExportMetricsServiceResponse;
use prost::Message;
use tokio::sync::oneshot;
use ureq::http::{HeaderMap, Uri};
use ureq::tls::TlsConfig;

use super::requests::{Encoding, ExportRequest, RequestChannel};
use super::tls::crypto;
use crate::output::export::otlp;

const FIRST_BACKOFF: Duration = Duration::from_secs(1);
const MAX_BACKOFF: Duration = Duration::from_secs(30);
/// The longest `Retry-After` that is honoured.
const MAX_RETRY_AFTER: Duration = Duration::from_secs(3600);
const MAX_RESPONSE_BYTES: u64 = 64 << 10;

/// Where and how to push.
pub struct Receiver {
    pub url: Uri,
    pub interval: Duration,
    pub timeout: Duration,
    pub gzip: bool,
    pub headers: HeaderMap,
    pub resource: BTreeMap<String, String>,
    pub tls: TlsConfig,
}

/// How a request ended.
#[derive(Clone, Copy, PartialEq)]
pub enum PushOutcome {
    Accepted,
    Partial,
    Retryable,
    Refused,
}

impl PushOutcome {
    pub const NAMES: [&str; 4] = ["accepted", "partial", "retryable", "refused"];
}

pub struct Pusher {
    pub receiver: Receiver,
    client: ureq::Agent,
    /// Request counts, indexed by [`PushOutcome`].
    pub requests: [AtomicU64; 4],
    pub rejected_points: AtomicU64,
}

struct Answer {
    outcome: PushOutcome,
    retry_after: Duration,
    complaint: String,
}

impl Pusher {
    pub fn new(receiver: Receiver) -> Arc<Self> {
        // It fails only if there is a provider already.
        let _ = crypto().install_default();
        let config = ureq::Agent::config_builder()
            .timeout_global(Some(receiver.timeout))
            .http_status_as_error(false)
            .max_redirects(0)
            .user_agent(concat!("slicestat/", env!("CARGO_PKG_VERSION")))
            .tls_config(receiver.tls.clone());
        let client = config.build().into();
        Arc::new(Self { receiver, client, requests: Default::default(), rejected_points: AtomicU64::new(0) })
    }

    pub fn request(&self) -> ExportRequest {
        ExportRequest { encoding: Encoding::Otlp, gzip: self.receiver.gzip }
    }

    /// Starts a thread that pushes at every interval until the agent stops.
    pub fn start(self: Arc<Self>, channel: RequestChannel) -> Result<()> {
        spawn(move || {
            let (mut due, mut last) = (Instant::now() + self.receiver.interval, PushOutcome::Accepted);
            loop {
                std::thread::sleep(due.saturating_duration_since(Instant::now()));
                let Some(body) = channel.blocking_request(self.request()) else { return };
                due = due.max(Instant::now() - self.receiver.interval / 2) + self.receiver.interval;
                let answer = self.deliver(&body, due);
                due = due.max(Instant::now() + answer.retry_after);
                // One line for each change, so that a long outage does not fill the log.
                if std::mem::replace(&mut last, answer.outcome) != answer.outcome {
                    log::warn!("OTLP: {}", answer.complaint);
                }
            }
        })
    }

    /// Makes one last attempt on a new thread, since the pushing thread may be blocked.
    pub async fn flush(self: Arc<Self>, body: Bytes, patience: Duration) -> Result<()> {
        let (reply, answer) = oneshot::channel();
        spawn(move || drop(reply.send(self.send(&body))))?;
        match tokio::time::timeout(patience, answer).await {
            Ok(Ok(Answer { outcome: PushOutcome::Accepted, .. })) => {}
            Ok(Ok(answer)) => log::warn!("OTLP, at the last push: {}", answer.complaint),
            _ => log::warn!("OTLP, at the last push: no answer within {patience:?}"),
        }
        Ok(())
    }

    /// Retries with exponential backoff and jitter, and never sooner than the receiver asks.
    fn deliver(&self, body: &[u8], deadline: Instant) -> Answer {
        let mut backoff = FIRST_BACKOFF;
        loop {
            let answer = self.send(body);
            let pause = answer.retry_after.max(backoff.mul_f64(0.5 + fastrand::f64()));
            if answer.outcome != PushOutcome::Retryable || Instant::now() + pause >= deadline {
                return answer;
            }
            std::thread::sleep(pause);
            backoff = MAX_BACKOFF.min(2 * backoff);
        }
    }

    fn send(&self, body: &[u8]) -> Answer {
        let answer = self.post(body).unwrap_or_else(|error| Answer {
            outcome: PushOutcome::Retryable,
            retry_after: Duration::ZERO,
            complaint: format!("cannot reach {}: {error}", self.receiver.url.host().unwrap_or_default()),
        });
        self.requests[answer.outcome as usize].fetch_add(1, Relaxed);
        answer
    }

    fn post(&self, body: &[u8]) -> Result<Answer, ureq::Error> {
        let mut request = self.client.post(&self.receiver.url).content_type("application/x-protobuf");
        if self.receiver.gzip {
            request = request.header("content-encoding", "gzip");
        }
        for (name, value) in &self.receiver.headers {
            request = request.header(name, value);
        }
        let mut response = request.send(body)?;
        let status = response.status();
        let reply = response.body_mut().with_config().limit(MAX_RESPONSE_BYTES).read_to_vec();
        let content_type = response.body().mime_type().unwrap_or("no content type");
        let mut answer = Answer {
            outcome: PushOutcome::Refused,
            retry_after: Duration::ZERO,
            complaint: format!("the receiver answers {status}"),
        };
        if matches!(status.as_u16(), 429 | 502 | 503 | 504) {
            let asked = response.headers().get("retry-after").and_then(|value| retry_after(value.to_str().ok()?));
            (answer.outcome, answer.retry_after) = (PushOutcome::Retryable, asked.unwrap_or_default());
        } else if status.is_success() {
            let reply = match reply {
                Err(ureq::Error::BodyExceedsLimit(_)) => None,
                reply => Some(reply?).filter(|reply| is_otlp(content_type, reply)),
            };
            match reply.as_deref().map(otlp::partial_success) {
                Some(None) => answer.outcome = PushOutcome::Accepted,
                Some(Some((rejected, message))) => {
                    self.rejected_points.fetch_add(rejected, Relaxed);
                    answer.outcome = PushOutcome::Partial;
                    answer.complaint = format!("the receiver rejected {rejected} points: {message:.200}");
                }
                None => {
                    answer.complaint += &format!(
                        " with {content_type:.64}, which is no OTLP response and may be a sign-in page; check the \
                         endpoint and the credentials in its headers"
                    );
                }
            }
        }
        Ok(answer)
    }
}

/// Whether the body of a success comes from an OTLP receiver, and not from a proxy or portal in front of one. Some
/// receivers answer in JSON whatever they were sent.
fn is_otlp(content_type: &str, body: &[u8]) -> bool {
    type Object = serde_json::Map<String, serde_json::Value>;
    match serde_json::from_slice::<Object>(body) {
        Ok(object) => object.keys().all(|key| key == "partialSuccess"),
        Err(_) => {
            body.is_empty() || !content_type.starts_with("text/") && ExportMetricsServiceResponse::decode(body).is_ok()
        }
    }
}

/// Parses a `Retry-After` header, which holds seconds or a date.
fn retry_after(header: &str) -> Option<Duration> {
    let until = || httpdate::parse_http_date(header).ok()?.duration_since(SystemTime::now()).ok();
    Some(header.trim().parse().ok().map(Duration::from_secs).or_else(until)?.min(MAX_RETRY_AFTER))
}

fn spawn(work: impl FnOnce() + Send + 'static) -> Result<()> {
    std::thread::Builder::new().name("slicestat-otlp".into()).spawn(work).map(drop).context("cannot start a thread")
}
