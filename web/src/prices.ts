// Puts a price on usage. The daemon knows only hours, so the prices are this browser's.
import { ask } from "./dialog";
import { h } from "./dom";
import { refresh } from "./poll";
import type { Usage } from "./schemas";
import { stored } from "./stored";
import { field } from "./widgets";

// The guide to the web page states these default prices.
const prices = stored("localStorage", "prices", { vcpu: 0.05, gib: 0.016 });

export function cost(usage?: Usage): string {
  const { vcpu, gib } = prices.get();
  const sum = usage ? usage.vcpu_hours * vcpu + usage.gib_hours * gib : 0;
  return `$${sum.toFixed(sum < 1 ? 4 : 2)}`;
}

export const priceList = () => `$${prices.get().vcpu} a vCPU hour, $${prices.get().gib} a GiB hour`;

export function askPrices(): void {
  const input = (value: number) => h("input", { type: "number", min: 0, step: "any", required: true, value });
  const vcpu = input(prices.get().vcpu);
  const gib = input(prices.get().gib);
  ask({
    title: "Prices",
    text: "A machine costs while it is running or suspended. These prices are kept in this browser.",
    fields: [field("A vCPU for an hour", vcpu), field("A GiB of memory for an hour", gib)],
    verb: "Save",
    run() {
      prices.set({ vcpu: vcpu.valueAsNumber, gib: gib.valueAsNumber });
      refresh();
      return Promise.resolve();
    },
  });
}
