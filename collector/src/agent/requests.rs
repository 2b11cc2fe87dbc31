//! The channel through which the HTTP server and the pusher ask for encoded series.

use hyper::body::Bytes;
use tokio::sync::{mpsc, oneshot};

use crate::output::export::prometheus::ExpositionFormat;

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub enum Encoding {
    Prometheus(ExpositionFormat),
    Otlp,
}

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub struct ExportRequest {
    pub encoding: Encoding,
    pub gzip: bool,
}

pub type PendingRequest = (ExportRequest, oneshot::Sender<Bytes>);

/// Requests return None once the agent has stopped.
#[derive(Clone)]
pub struct RequestChannel(mpsc::Sender<PendingRequest>);

impl RequestChannel {
    pub fn open() -> (Self, mpsc::Receiver<PendingRequest>) {
        let (sender, receiver) = mpsc::channel(512);
        (Self(sender), receiver)
    }

    pub async fn request(&self, request: ExportRequest) -> Option<Bytes> {
        let (reply, body) = oneshot::channel();
        self.0.send((request, reply)).await.ok()?;
        body.await.ok()
    }

    pub fn blocking_request(&self, request: ExportRequest) -> Option<Bytes> {
        let (reply, body) = oneshot::channel();
        self.0.blocking_send((request, reply)).ok()?;
        body.blocking_recv().ok()
    }

    pub fn is_closed(&self) -> bool {
        self.0.is_closed()
    }
}
