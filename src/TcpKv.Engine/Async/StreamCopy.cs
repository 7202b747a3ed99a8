using System.Buffers;
using System.Runtime.CompilerServices;

namespace TcpKv.Engine.Async;

/// <summary>Copies input to a stream, a slice at a time. Reading pauses while the stream is busy with one.</summary>
internal sealed class StreamCopy(Session session, CopyBoundary boundary) : InputOperation
{
    // Set while the stream is ready for the next slice.
    private TaskCompletionSource<Slice>? _wanted;
    private InputEndedException? _ended;
    private long _copiedAtLastReset;

    public override bool WaitsForPeer => _wanted is not null;

    public async ValueTask<long> RunAsync(Stream destination)
    {
        Slice slice;
        do
        {
            var wanted = new TaskCompletionSource<Slice>(TaskCreationOptions.RunContinuationsAsynchronously);
            session.Do((Copy: this, Wanted: wanted), static (session, next) => next.Copy.Request(next.Wanted, session.Outbox));
            using (session.BeginWait(wanted)) slice = await wanted.Task;
            await WriteAsync(slice, destination);
        }
        while (!slice.IsLast);
        return boundary.CopiedBytes;
    }

    public override int Receive(ReadOnlySpan<byte> input, in Outbox outbox)
    {
        if (_wanted is not { } wanted)
        {
            outbox.PauseInput();
            return 0;
        }

        CopySlice found = boundary.Take(input);
        if (boundary.IsOverLimit)
        {
            outbox.Core.RefuseInput(CloseReason.FrameTooLarge);
            return 0;
        }
        if (found is { DataBytes: 0, IsLast: false }) return 0;

        IsDone = found.IsLast;
        if (!IsDone) ContinueFrame(outbox);

        // The buffer isn't from the loop's own pool, since the stream may finish with it on any thread.
        byte[] buffer = ArrayPool<byte>.Shared.Rent(found.DataBytes);
        input[..found.DataBytes].CopyTo(buffer);
        _wanted = null;
        wanted.TrySetResult(new Slice(buffer, found.DataBytes, found.IsLast));
        return found.DataBytes + found.DelimiterBytes;
    }

    public override void End(CloseReason? reason)
    {
        IsDone = true;
        _ended = new InputEndedException(reason);
        _wanted?.TrySetException(_ended);
        _wanted = null;
    }

    private void Request(TaskCompletionSource<Slice> wanted, in Outbox outbox)
    {
        if (_ended is not null)
        {
            wanted.TrySetException(_ended);
            return;
        }

        _wanted = wanted;
        outbox.ContinueFrame();
        outbox.ResumeInput();
        outbox.OfferInputAgain();
    }

    // A large copy may take any time, as long as it keeps moving.
    private void ContinueFrame(in Outbox outbox)
    {
        outbox.ContinueFrame();
        if (boundary.CopiedBytes - _copiedAtLastReset < CopyBoundary.MaxSliceBytes) return;

        _copiedAtLastReset = boundary.CopiedBytes;
        outbox.RestartFrameTimeout();
    }

    [AsyncMethodBuilder(typeof(PoolingAsyncValueTaskMethodBuilder))]
    private async ValueTask WriteAsync(Slice slice, Stream destination)
    {
        session.Connection.AddHeldBytes(slice.Buffer.Length);
        try
        {
            if (slice.Length > 0) await destination.WriteAsync(slice.Buffer.AsMemory(0, slice.Length), session.Closed);
        }
        catch
        {
            // The rest of the data would otherwise be read as frames.
            session.Close();
            session.Do(this, static (session, copy) => copy.End(session.CloseReason));
            throw;
        }
        finally
        {
            session.Connection.AddHeldBytes(-slice.Buffer.Length);
        }
        ArrayPool<byte>.Shared.Return(slice.Buffer);
    }

    private readonly record struct Slice(byte[] Buffer, int Length, bool IsLast);
}
