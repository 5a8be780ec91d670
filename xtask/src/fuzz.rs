pub(crate) fn run(_args: &[String]) -> anyhow::Result<()> {
    anyhow::bail!("this task is not written yet")
}
