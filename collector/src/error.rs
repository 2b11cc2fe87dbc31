//! The crate's errors. Each has a message that names the cause and the fix.

use std::io;

/// Why something could not be done. The messages are for people, and may change.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum Error {
    /// The request was wrong: an unknown process, cgroup or metric, say.
    #[error("{0}")]
    Input(String),
    /// The request was sound, but this host does not allow or support it.
    #[error("{0}")]
    Collection(String),
}

/// An error with a [kind](Self::kind) to branch on. It converts into an [`Error`].
#[derive(Debug, thiserror::Error)]
#[error("{message}")]
pub struct Failure {
    kind: ErrorKind,
    message: String,
}

/// What kind of thing went wrong. A failure that is [`Other`](Self::Other) today may get a kind of its own later.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum ErrorKind {
    /// A metric, formula, probe or other choice is wrong.
    InvalidInput,
    /// The process or cgroup does not exist.
    NotFound,
    /// Capabilities are missing, or seccomp, lockdown or a security module is in the way.
    PermissionDenied,
    /// The kernel is too old, or was built without something that is needed.
    Unsupported,
    /// A limit on open files or locked memory is too low.
    ResourceLimit,
    /// Anything else.
    Other,
}

impl Failure {
    pub(crate) fn new(kind: ErrorKind, message: impl Into<String>) -> Self {
        Self { kind, message: message.into() }
    }

    /// What kind of thing went wrong.
    pub fn kind(&self) -> ErrorKind {
        self.kind
    }

    pub(crate) fn is_input(&self) -> bool {
        matches!(self.kind, ErrorKind::InvalidInput | ErrorKind::NotFound)
    }
}

pub(crate) type Result<T, E = Failure> = std::result::Result<T, E>;

impl From<Failure> for Error {
    fn from(failure: Failure) -> Self {
        if failure.is_input() { Self::Input(failure.message) } else { Self::Collection(failure.message) }
    }
}

#[doc(hidden)]
impl From<anyhow::Error> for Error {
    fn from(error: anyhow::Error) -> Self {
        Failure::from(error).into()
    }
}

// This conversion serves `?` inside the crate, and is no part of its API.
#[doc(hidden)]
impl From<anyhow::Error> for Failure {
    fn from(error: anyhow::Error) -> Self {
        let is_denied = error
            .chain()
            .filter_map(|cause| cause.downcast_ref::<io::Error>())
            .any(|cause| cause.kind() == io::ErrorKind::PermissionDenied);
        match error.downcast_ref::<Self>() {
            Some(failure) if failure.is_input() => Self::new(failure.kind, &failure.message),
            Some(failure) => Self::new(failure.kind, format!("{error:#}")),
            None if is_denied => Self::new(ErrorKind::PermissionDenied, format!("{error:#}")),
            None => Self::new(ErrorKind::Other, format!("{error:#}")),
        }
    }
}

/// Returns a [`Failure`] that is the user's to fix, with a formatted message. Its kind is `InvalidInput`, unless another
/// comes first, as in `refuse!(NotFound: "...")`.
macro_rules! refuse {
    ($kind:ident: $($message:tt)*) => {
        return Err($crate::error::Failure::new($crate::error::ErrorKind::$kind, format!($($message)*)).into())
    };
    ($($message:tt)*) => {
        refuse!(InvalidInput: $($message)*)
    };
}
pub(crate) use refuse;
