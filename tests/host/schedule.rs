//! The explanation and the schedule of `--explain --format html`, in a real browser.

use serde_json::{Value, json};
use slicestat_tests::{
    AWKWARD_NAMES, Browser, Scratch, Watch, Workload, awkward_processes, signal, slicestat, wait_until,
};

use crate::html::page;

fn wait_for_schedule(browser: &mut Browser) {
    wait_until("the schedule is drawn", || browser.evaluate("!!scheduleView") == true);
}

fn number(browser: &mut Browser, expression: &str) -> f64 {
    browser.evaluate(expression).as_f64().unwrap()
}

/// The time that is in view, in ticks.
fn view(browser: &mut Browser) -> [f64; 2] {
    ["from", "to"].map(|edge| number(browser, &format!("scheduleView.{edge}")))
}

/// Sends real input to the middle of a row, `right` pixels from the middle of the view.
fn mouse(browser: &mut Browser, row: usize, right: f64, mut event: Value) {
    browser.evaluate("scheduleView.canvas.scrollIntoView()");
    let corner = "scheduleView.canvas.getBoundingClientRect()";
    event["x"] = (number(browser, &format!("{corner}.x + scheduleView.gutter + scheduleView.plot / 2")) + right).into();
    event["y"] = browser.evaluate(&format!("{corner}.y + scheduleView.y({row} + 0.5)"));
    browser.call("Input.dispatchMouseEvent", event);
}

fn tip(browser: &mut Browser, row: usize) -> String {
    let mut text = String::new();
    // A scroll hides the tip, and its event comes with the next frame.
    wait_until("there is a tip", || {
        mouse(browser, row, 0.0, json!({"type": "mouseMoved"}));
        text = browser.texts("#tip:not([hidden])").concat();
        !text.is_empty()
    });
    text
}

/// A copy of the canvas, since Chromium warns of one that is read often.
const COPY: &str =
    "[new OffscreenCanvas(2000, 2000).getContext('2d')].find(it => !it.drawImage(scheduleView.canvas, 0, 0))";

/// The colour that is painted there.
fn colour(browser: &mut Browser, row: usize) -> Value {
    let place = format!("scheduleView.gutter + scheduleView.plot / 2, scheduleView.y({row} + 0.5)");
    let pixel = format!("{COPY}.getImageData({place}, 1, 1).data");
    browser.evaluate(&format!("scheduleView.paint(), `rgb(${{{pixel}.slice(0, 3).join(', ')}})`"))
}

#[test]
fn the_page_opens_on_the_worst_stall_and_can_be_explored() {
    let folder = Scratch::default();
    let recording = folder.path("recording");
    // A real-time thread takes the victim's CPU twice, and the second time for longer.
    let hog = "fork [ name hog realtime sleep 100 spin 120 sleep 100 spin 300 ]";
    let steps = format!("{} wait pin 0 {hog} name victim spin 300", awkward_processes("spin 5"));
    let mut browser = page("run", &format!("--explain --record {recording} -- workload {steps}"), 0);
    wait_for_schedule(&mut browser);
    assert!(
        browser.texts(".told").iter().any(|sentence| sentence.starts_with("victim") && sentence.contains(" lost "))
    );
    assert!(browser.texts("#stalls tbody td")[0].starts_with("victim "));
    assert!(browser.texts("#critical-path th").contains(&"victim".into()));

    let names = browser.evaluate("scheduleView.rows.map(row => row.thread?.name ?? row.cpu ?? row)");
    let names = names.as_array().unwrap();
    assert_eq!(names[..2], ["This stall", "victim"]);
    assert!(AWKWARD_NAMES.iter().map(|it| it.1).chain(["hog"]).all(|it| names.contains(&it.into())), "{names:?}");
    assert_eq!(browser.evaluate("[document.scripts.length, document.images.length]"), json!([1, 0]));
    let cpu = names.iter().position(|name| name == 0).unwrap();
    let [victim_tip, cpu_tip] = [1, cpu].map(|row| tip(&mut browser, row));
    let time = &browser.texts("#stalls td:nth-child(7)")[0];
    assert!(victim_tip.contains(&format!("waiting for a CPU for {time}")), "{victim_tip} lacks {time}");
    assert!(cpu_tip.starts_with("hog ") && cpu_tip.ends_with("on CPU 0"), "{cpu_tip}");
    for _theme in 0..2 {
        let waiting = browser.evaluate("getComputedStyle(document.querySelector('#schedule .c1')).backgroundColor");
        assert_eq!(colour(&mut browser, 1), waiting);
        browser.evaluate("document.getElementById('theme').click()");
    }

    let opened = view(&mut browser);
    let length = |[from, to]: [f64; 2]| to - from;
    mouse(&mut browser, 1, 0.0, json!({"type": "mouseWheel", "deltaX": 0, "deltaY": -120, "modifiers": 2}));
    wait_until("it has zoomed in", || length(view(&mut browser)) < 0.7 * length(opened));
    let zoomed = view(&mut browser);
    for (kind, right) in [("mousePressed", 0.0), ("mouseMoved", 60.0), ("mouseReleased", 60.0)] {
        mouse(&mut browser, 1, right, json!({"type": kind, "button": "left", "clickCount": 1}));
    }
    let panned = view(&mut browser);
    assert!(panned[0] < zoomed[0] && (length(panned) - length(zoomed)).abs() < 1.0, "{zoomed:?} to {panned:?}");
    browser.evaluate("document.querySelector('[data-stall=\"1\"]').click()");
    assert!(view(&mut browser) != opened);
    let (second_tip, time) = (tip(&mut browser, 1), &browser.texts("#stalls td:nth-child(7)")[1]);
    assert!(second_tip.contains(time), "{second_tip} lacks {time}");
    browser.evaluate("document.querySelector('[data-stall=\"0\"]').click()");
    assert_eq!(view(&mut browser), opened);
    assert_eq!(browser.complaints(), [] as [Value; 0]);

    let mut replayed = page("report", &recording, 0);
    assert_eq!(replayed.texts("#schedule, [data-stall]"), [""; 0]);
    for part in [".told", "#stalls", "#chains", "#critical-path"] {
        assert_eq!(replayed.texts(part), browser.texts(part));
    }
}

/// Plays the page's lanes ten times in a row. An unoptimised slicestat would take too long over that many events.
const TENFOLD: &str = "{
    const { outline, lanes } = scheduleView, [start, end] = outline.extent;
    const repeat = (lane, heading) => {
        const gap = (at, round) => lane.from[at] - (at ? lane.to[at - 1] : round ? lane.to.at(-1) - (end - start) : 0);
        const copied = [lane.state, lane.threadOf, lane.link].map((column) => (at) => column[at]);
        const cells = [gap, (at) => lane.to[at] - lane.from[at], ...copied];
        const spans = 10 * lane.count;
        let next = -1;
        const read = () => cells[Math.floor(++next / spans)](next % lane.count, next % spans >= lane.count);
        return new Lane({ ...heading, spans }, read, outline.threads, lane.states);
    };
    const extent = [start, start + 10 * (end - start)];
    const longer = lanes.map((lane, index) => repeat(lane, outline.lanes[index]));
    Object.assign(scheduleView, { lanes: longer, outline: { ...outline, extent, stretches: [extent] } }).goTo(-1);
}";

#[test]
fn a_million_events_are_folded_into_pixels() {
    const LAPS: f64 = 25_000.0;
    let (folder, mut relay) = (Scratch::default(), Workload::start(&format!("pin 0 relay 2 {LAPS}")));
    let file = folder.path("page.html");
    let options = format!("-v --explain --trace-buffer 32MiB -p {} --format html -o {file}", relay.pid());
    let watch = Watch::spawn(&mut slicestat(&format!("watch {options}")));
    relay.tell();
    relay.listen();
    signal(watch.pid(), libc::SIGINT);
    watch.finish();
    let (bytes, mut browser) = (std::fs::metadata(&file).unwrap().len(), Browser::open(file.as_ref()));
    wait_for_schedule(&mut browser);
    let count_spans = "scheduleView.lanes.reduce((sum, lane) => sum + (lane.thread ? lane.count : 0), 0)";
    let spans = number(&mut browser, count_spans);
    // A lap is two switches and two wake-ups.
    assert!(spans > 4.0 * LAPS && (bytes as f64) < 8.0 * spans, "{spans} spans in {bytes} bytes");
    let spans = number(&mut browser, &format!("{TENFOLD} {count_spans}"));
    assert!(spans > 1e6);

    browser.evaluate("document.querySelector('[data-zoom=Infinity]').click()");
    let count = "const fill = CanvasRenderingContext2D.prototype.fillRect; var boxes = 0; \
        CanvasRenderingContext2D.prototype.fillRect = function (...box) { boxes++; fill.apply(this, box) }";
    let paint = "var began = performance.now(); scheduleView.paint(); \
        scheduleView.canvas.getContext('2d').getImageData(0, 0, 1, 1)";
    let paint_ms = number(&mut browser, &format!("{paint}; performance.now() - began"));
    let boxes = number(&mut browser, &format!("{count}; scheduleView.paint(); boxes"));
    println!("{spans} spans were painted as {boxes} boxes in {paint_ms} ms");
    assert!(boxes < 20.0 * number(&mut browser, "scheduleView.plot"), "{boxes}");

    // What is folded adds up to what is there.
    let sums = browser.evaluate(
        "{ const lane = scheduleView.lanes.findLast(lane => lane.thread), sums = new Float64Array(lane.states);
           const [first, last] = [100, lane.count - 100];
           const plain = Array(lane.states).fill(0);
           lane.fold(lane.from[first], lane.to[last], sums);
           for (let index = first; index <= last; index++)
               plain[lane.state[index]] += lane.to[index] - lane.from[index];
           [[...sums], plain, scheduleView.rows.indexOf(lane), lane.from[Math.floor(lane.count / 20)]] }",
    );
    assert_eq!(sums[0], sums[1]);
    let tip =
        browser.evaluate(&format!("scheduleView.hover(scheduleView.x({}), scheduleView.y({}.5))", sums[3], sums[2]));
    assert!(tip.as_str().unwrap().contains(" spans in "), "{tip}");
    assert_eq!(browser.complaints(), [] as [Value; 0]);
}
