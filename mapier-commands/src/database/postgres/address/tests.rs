use super::super::tls::Mode;
use super::*;

fn parse(url: &str, variables: &[(&str, &str)]) -> Result<Address, LedgerError> {
    let environment = |name: &str| {
        let found = variables.iter().find(|(variable, _)| *variable == name);
        found.map(|(_, value)| (*value).to_owned())
    };
    Address::new(&Parameters::read(url, &environment)?)
}

#[test]
fn with_no_sslmode_a_server_off_this_machine_is_verified_fully() {
    for (url, mode) in [
        ("u:p@db.invalid/app", Mode::VerifyFull),
        ("u:p@db.invalid/app?sslmode=disable", Mode::Disable),
        ("u:p@db.invalid/app?sslmode=require", Mode::Require),
        ("u:p@db.invalid/app?ssl=true", Mode::Require),
        ("u@localhost/app?hostaddr=192.0.2.1", Mode::VerifyFull),
        ("u@localhost,db.invalid/app", Mode::VerifyFull),
        ("u@127.0.0.1/app", Mode::Allow),
        ("u@[::1]/app", Mode::Allow),
        ("u@localhost/app?sslmode=verify-full", Mode::VerifyFull),
        ("u@localhost/app?sslrootcert=ca.pem", Mode::VerifyFull),
        #[cfg(unix)]
        (
            "u@/app?host=%2Frun%2Fpostgresql&sslmode=require",
            Mode::Disable,
        ),
    ] {
        let address = parse(&format!("postgres://{url}"), &[]).unwrap();
        let server = address.servers.last().unwrap();
        assert_eq!(address.tls.mode_for(server), mode, "{url}");
    }
}

#[test]
fn variables_fill_only_what_the_url_leaves_out() {
    let variables = [
        ("PGHOST", "env.invalid"),
        ("PGPORT", "7"),
        ("PGDATABASE", "prod"),
        ("PGUSER", "u"),
    ];
    for (url, shown) in [
        ("", "env.invalid:7/prod"),
        ("a.invalid", "a.invalid:7/prod"),
        ("a.invalid/", "a.invalid:7/prod"),
        (":8/app", "env.invalid:8/app"),
        ("[::1]:8/app", "[::1]:8/app"),
        ("a.invalid,b.invalid", "a.invalid:5432/prod"),
        (
            "a.invalid:8/app?host=b.invalid&port=9&dbname=c",
            "b.invalid:9/c",
        ),
        (
            "a.invalid/app?dbname=&user=me@server",
            "a.invalid:7/me@server",
        ),
    ] {
        let address = parse(&format!("postgres://{url}"), &variables).unwrap();
        assert_eq!(address.to_string(), format!("postgres://{shown}"));
    }
}

#[test]
fn search_path_is_taken_out_of_the_options_in_every_spelling() {
    for (options, search_path, rest) in [
        ("-csearch_path=a", Some("a"), None),
        ("-c  search_path=a,b", Some("a,b"), None),
        (r#"--SEARCH-PATH="A\ b",\ c"#, Some(r#""A b", c"#), None),
        (
            r"-c search_path=a -c x.y=1\ 2 --search_path=b",
            Some("b"),
            Some(r"-cx.y=1\ 2"),
        ),
        ("endpoint=e", None, Some("endpoint=e")),
    ] {
        let address = parse("postgres://u@h.invalid", &[("PGOPTIONS", options)]).unwrap();
        let found = (address.search_path(), address.config.get_options());
        assert_eq!(found, (search_path, rest));
    }
}

#[test]
fn no_spelling_of_a_password_is_shown() {
    for url in [
        "postgres://u:SECRET@h/db",
        "postgres://u:a@SECRET@h/db",
        "postgres://u:a/SECRET?x#y@h/db",
        "postgres://u:1/SECRET@h/db",
        "postgres://u:1/a?SECRET=b@h/db",
        "postgres://u:a@SECRET?b@h/db",
        "postgres://u:SECRET/db",
        "postgres://h?password=a@SECRET",
        "postgres://h/db?password=SECRET",
        "postgres://h/db?password=a@SECRET",
        "postgres://h/db?password=a&SECRET=b",
        "postgres://h/db?password=a&SECRET",
        "postgres://h/db?password:SECRET",
        "postgres://h/db?sslpassword=SECRET",
    ] {
        let shown = parse(url, &[]).map_or_else(
            |error| format!("{error} {error:?}"),
            |address| address.to_string(),
        );
        assert!(!shown.contains("SECRET"), "{shown}");
    }
}
