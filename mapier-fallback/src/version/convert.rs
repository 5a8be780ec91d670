//! The values that can serve as a version.

use serde_json::Value;

use super::{InvalidVersion, Version};

/// What a binding's version function may return: a number, a `String`, a JSON scalar, a
/// [`Version`], or an `Option` or `Result` of one.
///
/// To read borrowed text without a copy, return [`Version::parse`] of it.
pub trait IntoVersion {
    /// The version, or `None` if there is none.
    ///
    /// # Errors
    /// Fails for NaN, an infinity, an empty string, and JSON that is no number or string.
    fn into_version(self) -> Result<Option<Version>, InvalidVersion>;
}

impl IntoVersion for Version {
    fn into_version(self) -> Result<Option<Version>, InvalidVersion> {
        Ok(Some(self))
    }
}

impl IntoVersion for &str {
    fn into_version(self) -> Result<Option<Version>, InvalidVersion> {
        Version::parse(self).map(Some)
    }
}

impl IntoVersion for String {
    fn into_version(self) -> Result<Option<Version>, InvalidVersion> {
        self.as_str().into_version()
    }
}

impl IntoVersion for f64 {
    fn into_version(self) -> Result<Option<Version>, InvalidVersion> {
        if !self.is_finite() {
            return Err(InvalidVersion(self.to_string().into()));
        }
        self.to_string().into_version()
    }
}

macro_rules! integer_versions {
    ($($integer:ty),*) => {$(
        impl IntoVersion for $integer {
            #[inline]
            fn into_version(self) -> Result<Option<Version>, InvalidVersion> {
                match u64::try_from(self) {
                    Ok(counter) => Ok(Some(counter.into())),
                    Err(_) => self.to_string().into_version(),
                }
            }
        }
    )*};
}
integer_versions!(u32, u64, u128, usize, i32, i64, i128);

impl IntoVersion for &Value {
    fn into_version(self) -> Result<Option<Version>, InvalidVersion> {
        match self {
            Value::Null => Ok(None),
            Value::Number(number) => number.to_string().into_version(),
            Value::String(text) => text.as_str().into_version(),
            Value::Bool(_) => Err(InvalidVersion("a boolean".into())),
            Value::Array(_) => Err(InvalidVersion("an array".into())),
            Value::Object(_) => Err(InvalidVersion("an object".into())),
        }
    }
}

impl IntoVersion for Value {
    fn into_version(self) -> Result<Option<Version>, InvalidVersion> {
        (&self).into_version()
    }
}

impl<V: IntoVersion> IntoVersion for Option<V> {
    fn into_version(self) -> Result<Option<Version>, InvalidVersion> {
        self.map_or(Ok(None), V::into_version)
    }
}

impl<V: IntoVersion> IntoVersion for Result<V, InvalidVersion> {
    fn into_version(self) -> Result<Option<Version>, InvalidVersion> {
        self?.into_version()
    }
}

#[cfg(test)]
mod tests;
