using System.Collections.Concurrent;
using System.Globalization;
using System.Text;

namespace TcpKv.Engine.Tests.Support;

/// <summary>What a test and its <see cref="ScriptHandler"/>s share.</summary>
internal sealed class ScriptState
{
    private readonly ConcurrentDictionary<string, TaskCompletionSource<byte[]>> _gates = new();

    public ConcurrentQueue<ConnectionHandle> Handles { get; } = new();

    public ConcurrentQueue<(CloseReason Reason, string? Peer)> Closes { get; } = new();

    public byte[] WakeReply { get; init; } = "woke\n"u8.ToArray();

    public int GatesAwaited => _gates.Count;

    public TaskCompletionSource<byte[]> Gate(string name) => _gates.GetOrAdd(name, _ => new());

    public void Open(string gate) => Gate(gate).SetResult(Encoding.ASCII.GetBytes(gate + "\n"));
}

/// <summary>A protocol of lines, each of which has the handler use one feature of the seam. Any other line is echoed.</summary>
internal sealed class ScriptHandler(ScriptState script) : FramedHandler(Framing.Lines)
{
    private const int PartBytes = 16 * 1024;

    private int _streamed;
    private int _streamLength;

    /// <summary>The reply to <c>fill</c> and <c>stream</c>. Its period is prime, so that a misplaced buffer shows.</summary>
    public static byte[] Pattern(int length, int start = 0)
    {
        byte[] bytes = GC.AllocateUninitializedArray<byte>(length);
        int filled = Math.Min(length, 251);
        for (int index = 0; index < filled; index++) bytes[index] = (byte)((start + index) % 251);
        for (; filled < length; filled *= 2) bytes.AsSpan(0, Math.Min(filled, length - filled)).CopyTo(bytes.AsSpan(filled));
        return bytes;
    }

    public override void OnWritable(ref Outbox outbox)
    {
        int part = Math.Min(PartBytes, _streamLength - _streamed);
        outbox.Write(Pattern(part, _streamed));
        if ((_streamed += part) < _streamLength) outbox.RequestWritable();
        else outbox.ResumeInput();
    }

    public override void OnTimer(ref Outbox outbox)
    {
        WriteFrame("rang"u8, ref outbox);
        outbox.OwesReplies = false;
        outbox.ResumeInput();
    }

    public override void OnWake(ref Outbox outbox) => outbox.Write(script.WakeReply);

    public override void OnClose(CloseInfo info) => script.Closes.Enqueue((info.Reason, info.RemoteEndPoint?.ToString()));

    protected override void OnFrame(ReadOnlySpan<byte> payload, ref Outbox outbox)
    {
        switch (Encoding.ASCII.GetString(payload).Split(' '))
        {
            case ["fill", string length]:
                outbox.Write(Pattern(Number(length)));
                break;
            case ["stream", string length]:
                (_streamed, _streamLength) = (0, Number(length));
                outbox.PauseInput();
                outbox.RequestWritable();
                break;
            case ["timer", string milliseconds]:
                outbox.SetTimer(TimeSpan.FromMilliseconds(Number(milliseconds)));
                outbox.OwesReplies = true;
                outbox.PauseInput();
                break;
            case ["await", string gate]:
                outbox.WriteWhenReady(script.Gate(gate).Task);
                break;
            case ["block", string gate]:
                outbox.Write(script.Gate(gate).Task.Result);
                break;
            case ["subscribe"]:
                script.Handles.Enqueue(outbox.Connection);
                WriteFrame(payload, ref outbox);
                break;
            case ["thread"]:
                WriteFrame(Encoding.ASCII.GetBytes(Thread.CurrentThread.IsThreadPoolThread ? "pool" : $"{Thread.CurrentThread.Name}"), ref outbox);
                break;
            case ["last"]:
                WriteFrame(payload, ref outbox);
                outbox.CloseWithoutLinger();
                break;
            case ["write-and-close", string length]:
                outbox.Write(Pattern(Number(length)));
                outbox.Close();
                break;
            case ["close"]:
                outbox.Close();
                break;
            case ["throw"]:
                throw new InvalidOperationException("The script said so.");
            default:
                WriteFrame(payload, ref outbox);
                break;
        }
    }

    private static int Number(string text) => int.Parse(text, CultureInfo.InvariantCulture);
}
