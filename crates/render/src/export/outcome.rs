//! The result of making a file. Each format's library has an error type of its own.

use std::error::Error;

pub(crate) type Outcome<T> = Result<T, Box<dyn Error + Send + Sync>>;
