// The schedule's lanes: how they are unpacked and asked about. Times are in ticks.

const RUNNING = 0;
// Each block of this many spans keeps its time by state, so that folding costs little however many there are.
const BLOCK = 64;

class Lane {
  // `read` gives the next number of the columns that encode.rs wrote. The last of the `states` is for outsiders.
  constructor(heading, read, threads, states) {
    const column = (Type) => {
      const values = new Type(heading.spans);
      for (let index = 0; index < values.length; index++) values[index] = read();
      return values;
    };
    [this.from, this.to] = [column(Float64Array), column(Float64Array)];
    [this.state, this.threadOf, this.link] = [column(Uint8Array), column(Uint32Array), column(Uint32Array)];
    [this.cpu, this.thread, this.count, this.states] = [heading.cpu, threads[heading.thread], heading.spans, states];
    this.blocks = new Float64Array(Math.ceil(this.count / BLOCK) * states);
    for (let index = 0, end = 0; index < this.count; index++) {
      const length = this.to[index];
      this.from[index] += end;
      end = this.to[index] = this.from[index] + length;
      if (this.state[index] === RUNNING && !threads[this.threadOf[index]].isMeasured) this.state[index] = states - 1;
      this.blocks[Math.floor(index / BLOCK) * states + this.state[index]] += length;
    }
  }

  // The first span that ends after `time`.
  seek(time) {
    let [low, high] = [0, this.count];
    while (low < high) {
      const middle = (low + high) >>> 1;
      if (this.to[middle] <= time) low = middle + 1;
      else high = middle;
    }
    return low;
  }

  // Fills `sums` with each state's time in a stretch, and returns how many spans that has.
  fold(from, to, sums) {
    sums.fill(0);
    const first = this.seek(from);
    let index = first;
    while (index < this.count && this.from[index] < to) {
      if (index % BLOCK === 0 && index > first && this.to[index + BLOCK - 1] <= to) {
        const block = (index / BLOCK) * this.states;
        for (let state = 0; state < this.states; state++) sums[state] += this.blocks[block + state];
        index += BLOCK;
      } else {
        sums[this.state[index]] += Math.min(to, this.to[index]) - Math.max(from, this.from[index]);
        index++;
      }
    }
    return index - first;
  }
}

async function unpackLanes(text, outline, states) {
  const characters = atob(text);
  const packed = new Uint8Array(characters.length);
  for (let index = 0; index < packed.length; index++) packed[index] = characters.charCodeAt(index);
  const inflated = new Blob([packed]).stream().pipeThrough(new DecompressionStream("deflate"));
  const bytes = new Uint8Array(await new Response(inflated).arrayBuffer());
  let at = 0;
  const read = () => {
    for (let value = 0, scale = 1; ; scale *= 128) {
      const byte = bytes[at++];
      value += (byte & 127) * scale;
      if (!(byte & 128)) return value;
    }
  };
  return outline.lanes.map((heading) => new Lane(heading, read, outline.threads, states));
}
