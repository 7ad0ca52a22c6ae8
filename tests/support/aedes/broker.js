// aedes on loopback: node broker.js PORT [FORBIDDEN]. It hangs up on a client that publishes or
// subscribes to a topic which the regular expression matches.
import { createServer } from 'node:net'
import { Aedes } from 'aedes'

const [port, forbidden = '^$'] = process.argv.slice(2)
const refusal = (topic) => (new RegExp(forbidden).test(topic) ? new Error('forbidden') : null)

const broker = await Aedes.createBroker({
  authorizePublish: (_client, packet, done) => done(refusal(packet.topic)),
  authorizeSubscribe: (_client, wanted, done) => done(refusal(wanted.topic), wanted)
})
createServer({ noDelay: true }, broker.handle).listen(Number(port), '127.0.0.1')
