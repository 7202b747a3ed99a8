using TcpKv.Engine;
using TcpKv.Testing;

namespace TcpKv.Benchmarks;

internal enum Threads : byte
{
    Pool,
    RuntimeSockets,
    Own,
}

/// <summary>
/// Tells which kind of thread runs a handler. The runtime silently ignores an inline setting that comes after the
/// process's first socket, and a case would then measure something other than its name says.
/// </summary>
internal sealed class ThreadProbe : FrameHandler
{
    private const int Probes = 9;

    public static void Require(Threads expected, Peer peer)
    {
        // A receive that finds its data already there runs on whichever thread asked, so pause, and go by the majority.
        Threads actual = Enumerable.Range(0, Probes).Select(_ => Ask(peer)).CountBy(kind => kind).MaxBy(kind => kind.Value).Key;
        Console.WriteLine($"// Handler threads: {actual}");

        // Only on Unix does the runtime name its socket threads.
        if (actual != expected && !(OperatingSystem.IsWindows() && (actual, expected) == (Threads.Own, Threads.RuntimeSockets)))
            throw new InvalidOperationException($"Handlers run on {actual} threads, not on {expected} threads.");
    }

    public override int OnReceive(ReadOnlySpan<byte> input, ref Outbox outbox)
    {
        Thread thread = Thread.CurrentThread;
        outbox.Write([(byte)(thread.IsThreadPoolThread ? Threads.Pool : thread.Name == ".NET Sockets" ? Threads.RuntimeSockets : Threads.Own)]);
        return 1;
    }

    private static Threads Ask(Peer peer)
    {
        Thread.Sleep(10);
        peer.Send([0]);
        return (Threads)peer.Receive(1)[0];
    }
}
