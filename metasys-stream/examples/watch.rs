//! Follows two points and the alarms of a stand-in site that drops the connection, and then
//! forgets the stream.
//!
//! Run it with `cargo run -p metasys-stream --example watch`.

use std::time::Duration;

use mapier_sandbox::metasys::{Metasys, Version};
use metasys_stream::{Activities, Event, MetasysStream, Point};

#[tokio::main(flavor = "current_thread")]
async fn main() -> Result<(), Box<dyn std::error::Error>> {
    let site = Metasys::builder(Version::V6).start().await?;

    let mut stream = MetasysStream::builder(site.url(), Metasys::USERNAME, Metasys::PASSWORD)
        .connect()
        .await?;
    stream.subscribe("zone-1".parse::<Point>()?);
    stream.subscribe("zone-2:highLimit".parse::<Point>()?);
    stream.subscribe(Activities::alarms());

    let mut trouble = std::pin::pin!(make_trouble(&site));
    loop {
        tokio::select! {
            event = stream.next() => show(&event?),
            () = &mut trouble => return Ok(()),
        }
    }
}

fn show(event: &Event) {
    match event {
        Event::Update(update) => {
            for reading in update.readings() {
                println!(
                    "{} {} = {}",
                    update.object_id(),
                    reading.attribute,
                    reading.value
                );
            }
        }
        Event::Activity(alarm) => println!("alarm {} (missed: {})", alarm.id, alarm.missed),
        Event::Disconnected { cause, .. } => println!("-- {cause}"),
        Event::Gap(gap) => println!("-- changes lost from {} to {}", gap.from, gap.to),
        Event::Refused { subject, cause, .. } => println!("-- {subject}: {cause}"),
        _ => {}
    }
}

async fn make_trouble(site: &Metasys) {
    let pause = || tokio::time::sleep(Duration::from_secs(1));
    pause().await;
    site.drop_connections();
    site.set_value("zone-1", "presentValue", 21.5);
    pause().await;
    site.forget_streams();
    site.set_value("zone-1", "presentValue", 28.5);
    site.raise_alarm();
    pause().await;
}
