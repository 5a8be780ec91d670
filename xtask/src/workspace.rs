//! The workspace's packages, as Cargo describes them.

use std::collections::BTreeMap;

use anyhow::Result;
use serde::Deserialize;

use crate::process::{cargo, output};

#[derive(Deserialize)]
pub(crate) struct Package {
    pub(crate) name: String,
    pub(crate) features: BTreeMap<String, Vec<String>>,
    pub(crate) targets: Vec<Target>,
}

#[derive(Deserialize)]
pub(crate) struct Target {
    pub(crate) name: String,
    pub(crate) kind: Vec<String>,
    #[serde(default, rename = "required-features")]
    pub(crate) features: Vec<String>,
}

pub(crate) fn packages() -> Result<Vec<Package>> {
    #[derive(Deserialize)]
    struct Metadata {
        packages: Vec<Package>,
    }
    let json = output(&mut cargo("metadata --no-deps --format-version 1"))?;
    Ok(serde_json::from_str::<Metadata>(&json)?.packages)
}
