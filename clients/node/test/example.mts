/** The lines that docs/recipes.md opens with, and as much around them as it takes to run them. */

import { createClient } from "redis";
import { Ruddle } from "ruddle";

const client = await createClient({ url: `redis://${process.argv[2]}` }).connect();
const db = {
  product: (id: number) => Promise.resolve({ id, price: 10 }),
  sell: (id: number, token: number) => Promise.resolve(id > 0 && token > 0),
};
const id = 1;
const user = "ann";

const ruddle = new Ruddle(client); // node-redis or ioredis

const product = await ruddle.cached(`product:${id}`, () => db.product(id));
const sold = await ruddle.withLock(`stock:${id}`, (token) => db.sell(id, token));
const order = await ruddle.nextId("order");
const { allowed } = await ruddle.rateLimit(`buyer:${user}`, { count: 5, seconds: 60 });

console.log(product.price, sold && order > 0n && allowed ? "sold" : "unsold");
await client.close();
