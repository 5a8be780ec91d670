//! `cargo xtask manual`: checks the links between pages, and runs the commands of the tutorial and
//! of the how-tos that need only a sandbox.

mod links;
mod steps;
mod terminal;

use std::fs;
use std::path::Path;
use std::time::{Duration, Instant};

use anyhow::{Context, Result, bail, ensure};

use self::steps::{Action, Commands, Step};
use self::terminal::Terminal;
use crate::process::{in_root, root};
use crate::workspace;

const TUTORIAL: &str = "tutorial.md";
const HOW_TOS: [&str; 4] = [
    "send-from-a-transaction.md",
    "run-a-campaign.md",
    "deal-with-an-unknown.md",
    "back-up.md",
];
/// The section of the tutorial that each how-to tells its reader to do first.
const SETUP: &str = "2. Start the sandbox";
/// Where the pages put the sandbox. The run uses a free port in its place.
const PAGE_PORT_OPTION: &str = "--port 8787";
const PAGE_URL: &str = "http://127.0.0.1:8787";

/// How long a step's commands may run. The longest compile a program.
const COMMAND_TIMEOUT: Duration = Duration::from_secs(30 * 60);
/// How long its output may take after that, from a background job or from repeating the commands.
const OUTPUT_TIMEOUT: Duration = Duration::from_secs(120);
/// How long the client refuses to resolve a command as not done, which `slow` steps wait for.
const SLOW_WAIT: Duration = Duration::from_secs(6 * 60 + 5);

pub(crate) fn run(args: &[String]) -> Result<()> {
    let include_slow = match args {
        [] => false,
        [flag] if flag == "--slow" => true,
        [flag] if flag == "--links" => return links::check(),
        _ => bail!("usage: cargo xtask manual [--links | --slow]"),
    };
    links::check()?;

    let scratch = tempfile::tempdir()?;
    configure_cargo(scratch.path())?;
    let tutorial = read(TUTORIAL)?;
    let setup: Vec<_> = (tutorial.iter().filter(|step| step.section == SETUP)).collect();
    ensure!(!setup.is_empty(), "{TUTORIAL} has no section `{SETUP}`");

    let run_page = |page: &str, steps: Vec<&Step>| {
        let started = Instant::now();
        let mut session = Session::start(scratch.path(), include_slow)?;
        for step in steps {
            (session.run(step))
                .with_context(|| format!("docs/{page} fails in `{}`", step.section))?;
        }
        eprintln!("docs/{page} ran in {:.0?}", started.elapsed());
        anyhow::Ok(())
    };
    run_page(TUTORIAL, tutorial.iter().collect())?;
    for page in HOW_TOS {
        run_page(page, setup.iter().copied().chain(&read(page)?).collect())?;
    }
    Ok(())
}

fn read(page: &str) -> Result<Vec<Step>> {
    let steps = steps::parse(&fs::read_to_string(root().join("docs").join(page))?)?;
    ensure!(!steps.is_empty(), "docs/{page} has no commands");
    Ok(steps)
}

/// Lets a project that is made under `scratch` reuse the workspace's downloads and compiled
/// dependencies.
fn configure_cargo(scratch: &Path) -> Result<()> {
    let target = serde_json::to_string(&workspace::target_directory()?)?;
    let config =
        format!("build.target-dir = {target}\nnet.offline = true\nprofile.dev.debug = false\n");
    fs::create_dir(scratch.join(".cargo"))?;
    Ok(fs::write(scratch.join(".cargo/config.toml"), config)?)
}

/// One reader's terminal, for one page.
struct Session {
    terminal: Terminal,
    /// The sandbox's real URL, once it has printed it.
    sandbox_url: Option<String>,
    include_slow: bool,
}

impl Session {
    fn start(scratch: &Path, include_slow: bool) -> Result<Self> {
        let path = std::env::var_os("PATH").unwrap_or_default();
        let path = std::iter::once(scratch.join("bin")).chain(std::env::split_paths(&path));
        let mut script = in_root("script");
        for (name, _) in std::env::vars_os() {
            if name.to_string_lossy().starts_with("MAPIER_") {
                script.env_remove(name);
            }
        }
        script
            .env("PATH", std::env::join_paths(path)?)
            .envs(["TMPDIR", "XDG_DATA_HOME", "CARGO_INSTALL_ROOT"].map(|name| (name, scratch)))
            // An empty URL is an error, where none at all would mean the live service.
            .env("MAPIER_BASE_URL", "")
            .env("MAPIER_SERVE_LISTEN", "127.0.0.1:0");
        Ok(Self {
            terminal: Terminal::open(script, scratch.join("step.sh"))?,
            sandbox_url: None,
            include_slow,
        })
    }

    fn run(&mut self, step: &Step) -> Result<()> {
        match &step.action {
            Action::Save { path, text } => {
                let save = format!("cat > '{path}' <<'END_OF_FILE'\n{text}END_OF_FILE\n");
                self.terminal.run(&save, COMMAND_TIMEOUT).map(drop)
            }
            Action::Run(commands) if commands.slow && !self.include_slow => {
                eprintln!("`{}` did not run: add --slow.", step.section);
                Ok(())
            }
            Action::Run(commands) => self.run_commands(commands),
        }
    }

    fn run_commands(&mut self, commands: &Commands) -> Result<()> {
        if commands.slow {
            std::thread::sleep(SLOW_WAIT);
        }
        let script = self.adapt(&commands.script)?;
        let mut output = self.terminal.run(&script, COMMAND_TIMEOUT)?;
        let deadline = Instant::now() + OUTPUT_TIMEOUT;
        while let Some(missing) = commands.first_missing(&self.as_on_the_page(&output)) {
            let failure = || format!("`{missing}` is not in the output:\n{output}");
            ensure!(Instant::now() < deadline, failure());
            if commands.repeat {
                std::thread::sleep(Duration::from_millis(200));
                output = self.terminal.run(&script, COMMAND_TIMEOUT)?;
            } else {
                let line = self.terminal.next_line(deadline).with_context(failure)?;
                output.push_str(&line);
            }
        }
        Ok(())
    }

    /// The page's commands, with an unoptimized install and the sandbox on a free port.
    fn adapt(&self, script: &str) -> Result<String> {
        let elsewhere = script.replace(PAGE_URL, "");
        ensure!(
            !elsewhere.contains("://") && !elsewhere.contains("unset"),
            "these commands could reach another server than the sandbox:\n{script}"
        );
        let script = script
            .replace("cargo install ", "cargo install --debug ")
            .replace(PAGE_PORT_OPTION, "--port 0");
        if !script.contains(PAGE_URL) {
            return Ok(script);
        }
        let url = self.sandbox_url.as_ref().context("no sandbox is running")?;
        Ok(script.replace(PAGE_URL, url))
    }

    /// The output, with the page's URL for the sandbox's. The first loopback URL is the sandbox's.
    fn as_on_the_page(&mut self, output: &str) -> String {
        if self.sandbox_url.is_none() {
            let mut words = output.split_whitespace();
            let url = words.find(|word| word.starts_with("http://127.0.0.1:"));
            self.sandbox_url = url.map(str::to_owned);
        }
        output.replace(self.sandbox_url.as_deref().unwrap_or(PAGE_URL), PAGE_URL)
    }
}
