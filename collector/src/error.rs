//! The crate's error: whose fault it is, and a message that names the cause and the fix.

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

pub(crate) type Result<T, E = Error> = std::result::Result<T, E>;

// These two conversions serve `?` inside the crate, and are no part of its API.
#[doc(hidden)]
impl From<anyhow::Error> for Error {
    fn from(error: anyhow::Error) -> Self {
        error.downcast().unwrap_or_else(|error| Self::Collection(format!("{error:#}")))
    }
}

#[doc(hidden)]
impl From<crate::formula::Error> for Error {
    fn from(error: crate::formula::Error) -> Self {
        Self::Input(error.to_string())
    }
}

/// Returns an [`Error::Input`] with a formatted message.
macro_rules! refuse {
    ($($message:tt)*) => {
        return Err($crate::Error::Input(format!($($message)*)).into())
    };
}
pub(crate) use refuse;
