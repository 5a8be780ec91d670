//! Splits a URL into libpq's parameters.
//!
//! tokio-postgres's own reading of URLs cannot be built on: it fills in port 5432, which hides the
//! gap that `PGPORT` fills, and adds `?host=` to the hosts where libpq replaces them.

use percent_encoding::percent_decode_str;

use super::invalid;
use crate::LedgerError;

const BARE_AT: &str =
    "its URL has an `@` out of place; in a user or a password, write `@` as %40 and `/` as %2F";

/// Names and values, in order. A later one replaces an earlier one of the same name.
pub(super) fn split(url: &str) -> Result<Vec<(String, String)>, LedgerError> {
    let rest = url.split_once("://").map_or(url, |(_, rest)| rest);
    let (credentials, rest) = match rest.split_once('@') {
        Some((credentials, rest)) if !credentials.contains('/') => (credentials, rest),
        _ => ("", rest),
    };
    let (place, query) = rest.split_once('?').unwrap_or((rest, ""));
    // Otherwise a part of the password would be taken for the host or the database, and be shown.
    if place.contains('@') || credentials.contains("password=") {
        return Err(invalid(BARE_AT));
    }
    let (user, password) = credentials.split_once(':').unwrap_or((credentials, ""));
    let (servers, database) = place.split_once('/').unwrap_or((place, ""));
    let (hosts, ports): (Vec<_>, Vec<_>) = servers
        .split(',')
        .map(host_and_port)
        .collect::<Result<_, _>>()?;

    let mut parameters = Vec::new();
    for (name, value) in [
        ("user", user),
        ("password", password),
        ("host", &hosts.join(",")),
        ("port", &ports.join(",")),
        ("dbname", database),
    ] {
        if !value.is_empty() {
            parameters.push((name.to_owned(), decode(value)?));
        }
    }
    let mut follows_password = false;
    for parameter in query.split('&').filter(|parameter| !parameter.is_empty()) {
        let pair = parameter.split_once('=');
        let name = decode(pair.map_or(parameter, |(name, _)| name))?;
        let is_understood = pair.is_some() && super::is_known(&name);
        match pair {
            Some((_, value)) if is_understood => parameters.push((name.clone(), decode(value)?)),
            // In these two cases the name may be a piece of a password.
            _ if query.contains('@') => {
                return Err(invalid(format_args!(
                    "a parameter is unknown, or {BARE_AT}"
                )));
            }
            _ if follows_password => {
                return Err(invalid(
                    "its URL has an unknown parameter after `password`; in a password, write `&` as %26",
                ));
            }
            Some(_) => return Err(super::unknown(&name, "its URL")),
            None => return Err(invalid("a parameter in its URL has no `=`")),
        }
        follows_password |= name.ends_with("password");
    }
    Ok(parameters)
}

fn host_and_port(server: &str) -> Result<(&str, &str), LedgerError> {
    let Some(bracketed) = server.strip_prefix('[') else {
        return Ok(server.split_once(':').unwrap_or((server, "")));
    };
    (bracketed.split_once("]:"))
        .or_else(|| Some((bracketed.strip_suffix(']')?, "")))
        .ok_or_else(|| invalid("an IPv6 address in its URL is malformed"))
}

fn decode(text: &str) -> Result<String, LedgerError> {
    let decoded = percent_decode_str(text).decode_utf8().ok();
    decoded
        .filter(|decoded| !decoded.contains('\0'))
        .map(String::from)
        .ok_or_else(|| invalid("its URL has a bad `%` escape; write `%` itself as %25"))
}
