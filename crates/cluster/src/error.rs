//! What can go wrong in a shared ledger.

#[derive(Debug, thiserror::Error)]
pub enum Error {
    /// Trying again may help.
    #[error("{0}")]
    Away(String),
    /// A setting or a state that someone must correct.
    #[error("{0}")]
    Refused(String),
    #[error(transparent)]
    Ledger(#[from] gpuledger_ledger::Error),
    #[error(transparent)]
    File(#[from] gpuledger_frames::Error),
}

pub type Result<T> = std::result::Result<T, Error>;

impl From<tokio_postgres::Error> for Error {
    /// This is for reading a row. A call's own errors are sorted by its connection.
    fn from(error: tokio_postgres::Error) -> Self {
        Self::Refused(format!("the shared log's tables are not as gpuledger made them ({error})"))
    }
}

impl Error {
    /// Whether the cache's files are wrong or missing, so that a new cache will help.
    pub(crate) fn is_of_cache(&self) -> bool {
        match self {
            Self::File(error) => matches!(error, gpuledger_frames::Error::Damaged { .. }),
            Self::Ledger(error) => error.is_damage(),
            Self::Away(_) | Self::Refused(_) => false,
        }
    }
}
