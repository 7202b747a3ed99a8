using System.Buffers;
using System.Runtime.CompilerServices;
using TcpKv.Cli.Load.Scripts;

namespace TcpKv.Cli.Load;

/// <summary>A script's steps, whose replies come in order. A reply is checked as it arrives, so it may be of any length.</summary>
/// <param name="script">The steps.</param>
/// <param name="keys">The thread's key space, which also has a buffer to expand a pattern in.</param>
/// <param name="connection">The value of <c>{connection}</c>.</param>
internal sealed class ScriptConversation(Script script, KeySpace keys, int connection) : Conversation
{
    private readonly Queue<PendingRequest> _pending = new();
    private int _nextConnectStep;
    private PendingRequest? _connectStep;
    private int _matchedBytes;

    public override bool HasFinishedConnectSteps => _connectStep is null && _nextConnectStep == script.Connect.Length;

    public override string? AwaitedStep => _connectStep?.Step.Name;

    public override IEnumerable<(long DueAt, int Count)> Unanswered => _pending.Select(pending => (pending.DueAt, 1));

    public override void WriteConnectSteps(ArrayBufferWriter<byte> output)
    {
        while (_connectStep is null && _nextConnectStep < script.Connect.Length)
            Write(output, TakeConnectStep());
    }

    [MethodImpl(MethodImplOptions.AggressiveOptimization)]
    public override void WriteRequests(ArrayBufferWriter<byte> output, int count, long dueAt)
    {
        for (int written = 0; written < count; written++)
        {
            var pending = new PendingRequest(script.Draw(keys.Random), keys.NextRequest().Key, dueAt);
            Write(output, pending);
            _pending.Enqueue(pending);
        }
        InFlight += count;
    }

    [MethodImpl(MethodImplOptions.AggressiveOptimization)]
    public override int ReadReplies(ReadOnlySpan<byte> input, long now, Tally tally)
    {
        ReadOnlySpan<byte> rest = input;
        while (!HasFinishedConnectSteps && !rest.IsEmpty)
        {
            // A step that only listens may find its bytes here already.
            if (_connectStep is null && script.Connect[_nextConnectStep].Send.Length == 0)
                TakeConnectStep();
            if (!TryMatch(_connectStep ?? throw Unrequested(rest), ref rest))
                return input.Length - rest.Length;
            _connectStep = null;
        }
        while (!rest.IsEmpty && TryMatch(_pending.TryPeek(out PendingRequest oldest) ? oldest : throw Unrequested(rest), ref rest))
        {
            tally.Answer(_pending.Dequeue().DueAt, now);
            Retire();
        }
        return input.Length - rest.Length;
    }

    private static ReplyException Unrequested(ReadOnlySpan<byte> bytes) =>
        new($"The server sent {ByteText.Show(bytes, asHex: false)}, which no step expects. Is an expectation too short?");

    private PendingRequest TakeConnectStep()
    {
        var pending = new PendingRequest(script.Connect[_nextConnectStep++], keys.NextRequest().Key, DueAt: 0);
        if (pending.Step.HasReply)
            _connectStep = pending;
        return pending;
    }

    private void Write(ArrayBufferWriter<byte> output, PendingRequest pending)
    {
        Pattern send = pending.Step.Send;
        send.CopyTo(output.GetSpan(send.Length), connection, pending.Key);
        output.Advance(send.Length);
    }

    /// <summary>Takes what belongs to this reply off the input, and gives whether that was its end.</summary>
    [MethodImpl(MethodImplOptions.AggressiveOptimization)]
    private bool TryMatch(PendingRequest pending, ref ReadOnlySpan<byte> input)
    {
        Step step = pending.Step;
        int count = Math.Min(step.Expect.Length - _matchedBytes, input.Length);
        if (count > 0 && !step.Expect.Matches(input[..count], _matchedBytes, keys.Scratch, connection, pending.Key))
            throw Mismatch(pending, input);

        input = input[count..];
        _matchedBytes += count;
        if (_matchedBytes < step.Expect.Length)
            return false;

        if (step.Until.Length > 0)
        {
            int end = input.IndexOf(step.Until.Expand(keys.Scratch, connection, pending.Key));

            // What may be the start of the ending stays, and comes again with the rest.
            input = end < 0 ? input[Math.Max(0, input.Length - step.Until.Length + 1)..] : input[(end + step.Until.Length)..];
            if (end < 0)
                return false;
        }
        _matchedBytes = 0;
        return true;
    }

    private ReplyException Mismatch(PendingRequest pending, ReadOnlySpan<byte> actual)
    {
        Pattern expect = pending.Step.Expect;
        ReadOnlySpan<byte> expected = expect.Expand(keys.Scratch, connection, pending.Key)[_matchedBytes..];
        string place = _matchedBytes > 0 ? $" from byte {_matchedBytes} of its reply" : "";
        return new ReplyException(
            $"{pending.Step.Name} expected {ByteText.Show(expected, expect.IsHex, at => expect.IsAnyByte(_matchedBytes + at))}{place} "
            + $"and got {ByteText.Show(actual, expect.IsHex)}");
    }

    private readonly record struct PendingRequest(Step Step, int Key, long DueAt);
}
