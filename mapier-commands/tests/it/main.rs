//! One suite, run on each database against the sandbox over real sockets.

/// Makes a test on each kind of ledger of each `async fn(TestEnv)` named.
macro_rules! on_every_database {
    ($($test:ident),* $(,)?) => {
        on_every_database!(@ memory, Memory, [], $($test),*);
        on_every_database!(shared: $($test),*);
    };
    // Only the ledgers that another connection can reach.
    (shared: $($test:ident),* $(,)?) => {
        on_every_database!(@ sqlite, Sqlite, [], $($test),*);
        #[cfg(feature = "postgres")]
        on_every_database!(@ postgres, Postgres, [ignore = "needs PostgreSQL"], $($test),*);
        #[cfg(feature = "postgres")]
        on_every_database!(@ pgbouncer, PgBouncer, [ignore = "needs PgBouncer"], $($test),*);
    };
    (@ $module:ident, $backend:ident, $attributes:tt, $($test:ident),*) => {
        mod $module {
            $(on_every_database!(@test $backend, $attributes, $test);)*
        }
    };
    (@test $backend:ident, [$($attribute:meta)?], $test:ident) => {
        #[tokio::test]
        $(#[$attribute])?
        async fn $test() {
            let env = crate::support::TestEnv::new(crate::support::Backend::$backend).await;
            crate::support::with_deadline(super::$test(env)).await;
        }
    };
}

mod errors;
mod fast_line;
mod faults;
mod floods;
mod http2;
mod keys;
mod large_rows;
mod listeners;
mod locations;
mod opening;
mod operating;
mod outages;
mod outbox;
mod overview;
mod pacing;
#[cfg(all(feature = "postgres", unix))]
mod postgres_urls;
mod queues;
mod recovery;
mod sending;
mod streams;
mod support;
mod upgrade;
mod verdicts;
mod workers;
