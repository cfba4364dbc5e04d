using Secondkey;

using var keys = new SecondkeyClient();
var (worker, notes) = (args[0], 0);
var note = keys.Gate<Ticket, string>("note", new(), (_, _, _) => Task.FromResult($"note {++notes} by {worker}"));
var outer = keys.Gate<Ticket, string>("outer", new(), (ticket, _, stop) => note(ticket, stop));
var tag = keys.Gate<Ticket, string>(
    "tag", new(), (_, _, _) => throw (worker == "first" ? new TimeoutException("timed out") : new RejectedException("busy")));

await keys.RunAsync(worker, new() { Trigger = new("queue", "m1"), Finish = false }, async _ =>
{
    Console.WriteLine(await outer(new(1)));
    Console.WriteLine(await note(new(1)));
    try { await tag(new(1)); } catch (Exception error) { Console.WriteLine(error is EffectUnknownException ? "unknown" : error.Message); }
});

record Ticket(int Id);
