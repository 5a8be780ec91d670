//! Seeded settlements, shaped like Mapier's, and what every benchmark here does with its samples.

use fastrand::Rng;

/// The bytes of a frame with an id that are not its name, id or data.
#[allow(dead_code, reason = "only some benchmarks check sizes")]
pub(crate) const FRAMING: usize = "id: \nevent: \ndata: \n\n".len();

/// `count` frames. Another seed gives other commands.
pub(crate) fn frames(seed: u64, count: usize, with_ids: bool) -> Vec<String> {
    let mut rng = Rng::with_seed(seed);
    let project = uuid(&mut rng);
    let frame = |_| {
        let id = if with_ids {
            format!("id: {}\n", uuid(&mut rng))
        } else {
            String::new()
        };
        let (status, error, message) = match rng.u8(..10) {
            0 => ("failed", r#""invalid_target""#, "null".into()),
            _ => ("succeeded", "null", format!(r#""{}""#, uuid(&mut rng))),
        };
        let order = rng.u64(..) >> rng.u32(8..56);
        let (command, conversation) = (uuid(&mut rng), uuid(&mut rng));
        format!(
            "{id}event: command\ndata: {{\"commandId\":\"{command}\",\"logicalActionId\":\"order-{order}\",\
             \"status\":\"{status}\",\"errorCode\":{error},\"conversationId\":\"{conversation}\",\
             \"type\":\"message.send\",\"messageId\":{message},\"externalId\":null,\"namePhoto\":null,\
             \"projectId\":\"{project}\",\"environment\":\"live\",\"failureClass\":null}}\n\n"
        )
    };
    (0..count).map(frame).collect()
}

fn uuid(rng: &mut Rng) -> String {
    let hex = format!("{:032x}", rng.u128(..));
    [
        &hex[..8],
        &hex[8..12],
        &hex[12..16],
        &hex[16..20],
        &hex[20..],
    ]
    .join("-")
}

/// The sample that `percent` of them do not exceed.
pub(crate) fn percentile<T: Copy + Ord>(samples: &[T], percent: usize) -> T {
    let mut sorted = samples.to_vec();
    sorted.sort();
    sorted[(sorted.len() - 1) * percent / 100]
}
