using System.Buffers;
using System.Net;
using System.Runtime.InteropServices;
using System.Security.Authentication;
using TcpKv.Client;
using TcpKv.Engine.Core;
using TcpKv.Engine.Edge.Tls;

namespace TcpKv.Cli.Load;

/// <summary>TLS over another set's sockets. A connection counts as made once its handshake is over.</summary>
/// <param name="plain">The sockets.</param>
/// <param name="slots">How many there are.</param>
/// <param name="handshakeFor">How each slot's connections begin.</param>
internal sealed class TlsSocketSet(SocketSet plain, int slots, Func<int, TlsHandshake> handshakeFor) : SocketSet
{
    private const int ChunkBytes = 64 * 1024;

    private static readonly ArrayPool<byte> Pool = ArrayPool<byte>.Shared;

    private readonly Slot[] _slots = new Slot[slots];
    private readonly byte[] _received = new byte[ChunkBytes];
    private readonly List<Readiness> _ready = [];

    // These slots got records along with the end of their handshake, and no socket event will announce those.
    private readonly List<int> _withUnreadRecords = [];

    public override int Connect(int slot, SocketAddress server, IPAddress? source) => AfterConnect(slot, plain.Connect(slot, server, source));

    public override int FinishConnect(int slot, SocketAddress server)
    {
        if (_slots[slot].Records is null)
            return AfterConnect(slot, plain.FinishConnect(slot, server));

        int received = Fill(slot);
        return received == 0 ? Fail("The server closed the connection during the TLS handshake. Is TLS on for that port?")
            : received == Failed ? Failed
            : ContinueHandshake(slot);
    }

    public override int Send(int slot, ReadOnlySpan<byte> bytes)
    {
        ref Slot state = ref _slots[slot];
        int taken = 0;
        while (taken < bytes.Length && state.Output.IsEmpty)
        {
            ReadOnlySpan<byte> chunk = bytes.Slice(taken, Math.Min(ChunkBytes, bytes.Length - taken));
            state.Records!.Stream.Write(chunk);
            taken += chunk.Length;
            if (!TryFlush(slot))
                return Failed;
        }
        return taken == 0 ? WouldBlock : taken;
    }

    public override int Receive(int slot, Span<byte> buffer)
    {
        ref Slot state = ref _slots[slot];
        int received = state.HasWholeRecord && !state.HasEnded ? WouldBlock : Fill(slot);
        try
        {
            int count = Decrypt(ref state, buffer);
            return count > 0 ? count : state.HasEnded ? 0 : received > 0 ? WouldBlock : received;
        }
        catch (Exception error) when (error is IOException or AuthenticationException)
        {
            return Fail($"TLS failed: {error.GetBaseException().Message.TrimEnd('.')}. Does the server need a --TlsCertificate that it trusts?");
        }
    }

    public override bool IsConnectedToItself(int slot) => plain.IsConnectedToItself(slot);

    public override void WatchWrites(int slot, bool watch)
    {
        _slots[slot].WantsWriteEvents = watch;
        UpdateWriteWatch(slot);
    }

    public override void Close(int slot, bool reset)
    {
        plain.Close(slot, reset);
        _slots[slot].Records?.Dispose();
        _slots[slot].Input.Clear(Pool);
        _slots[slot].Output.Clear(Pool);
        _slots[slot] = default;
    }

    public override ReadOnlySpan<Readiness> Wait(long nanoseconds)
    {
        _ready.Clear();
        _ready.AddRange(_withUnreadRecords.Select(slot => new Readiness(slot, CanRead: true, CanWrite: false)));
        _withUnreadRecords.Clear();
        foreach (Readiness ready in plain.Wait(_ready.Count > 0 ? 0 : nanoseconds))
        {
            // A failure here shows again when the socket is read.
            if (ready.CanWrite && _slots[ready.Slot].Records is not null)
                TryFlush(ready.Slot);
            _ready.Add(ready);
        }
        return CollectionsMarshal.AsSpan(_ready);
    }

    public override void Dispose()
    {
        plain.Dispose();
        base.Dispose();
    }

    /// <summary>Decrypts the whole records that fit, and gives their size.</summary>
    private static int Decrypt(ref Slot state, Span<byte> buffer)
    {
        int filled = 0;
        while (!state.HasEnded && buffer.Length - filled >= TlsRecord.MaxPlainBytes && MeasureRecord(state) is > 0 and int length)
        {
            if (state.Records!.TryDecrypt(state.Input.Segment.AsMemory(0, length), Pool, out ArraySegment<byte> data))
            {
                data.AsSpan().CopyTo(buffer[filled..]);
                Pool.Return(data.Array!);
                filled += data.Count;
                state.HasEnded = data.Count == 0;
            }
            state.Input.Consume(length, Pool);
        }
        return filled;
    }

    private static int MeasureRecord(in Slot state) => TlsRecord.Measure(state.Input.Span) is not TlsRecord.Invalid and int length
        ? length
        : throw new IOException("The server doesn't speak TLS on this port");

    private int AfterConnect(int slot, int result)
    {
        if (result != 0)
            return result == Failed ? Fail(plain.LastError) : result;

        TlsHandshake handshake = handshakeFor(slot);
        _slots[slot].Records = new RecordLayer(stream => handshake.RunAsync(stream, CancellationToken.None), bytes => _slots[slot].Output.Append(bytes, Pool));
        return ContinueHandshake(slot);
    }

    private int ContinueHandshake(int slot)
    {
        ref Slot state = ref _slots[slot];
        RecordLayer records = state.Records!;
        try
        {
            state.Input.Consume(records.ContinueHandshake(state.Input.Segment), Pool);
            if (!records.IsEstablished)
                MeasureRecord(state);
        }
        catch (Exception error) when (error is IOException or AuthenticationException)
        {
            return Fail(error.Message.TrimEnd('.'));
        }
        if (records.IsEstablished && state.HasWholeRecord)
            _withUnreadRecords.Add(slot);
        return !TryFlush(slot) ? Failed : records.IsEstablished ? 0 : WouldBlock;
    }

    private int Fill(int slot)
    {
        int received = plain.Receive(slot, _received);
        if (received > 0)
            _slots[slot].Input.Append(_received.AsSpan(0, received), Pool);
        return received == Failed ? Fail(plain.LastError) : received;
    }

    private bool TryFlush(int slot)
    {
        ref ByteQueue output = ref _slots[slot].Output;
        int sent = output.IsEmpty ? 0 : plain.Send(slot, output.Span);
        if (sent == Failed)
        {
            Fail(plain.LastError);
            return false;
        }
        output.Consume(Math.Max(sent, 0), Pool);
        UpdateWriteWatch(slot);
        return true;
    }

    // The loop takes a handshake for a connect, and so asks for write events. But a handshake waits for input.
    private void UpdateWriteWatch(int slot)
    {
        ref Slot state = ref _slots[slot];
        bool watch = state.Records is { } records ? !state.Output.IsEmpty || (state.WantsWriteEvents && records.IsEstablished) : state.WantsWriteEvents;
        if (watch != state.IsWatching)
            plain.WatchWrites(slot, state.IsWatching = watch);
    }

    private struct Slot
    {
        public RecordLayer? Records;
        public ByteQueue Input;
        public ByteQueue Output;
        public bool WantsWriteEvents;
        public bool IsWatching;

        /// <summary>Whether the server has sent close_notify.</summary>
        public bool HasEnded;

        public readonly bool HasWholeRecord => TlsRecord.Measure(Input.Span) != TlsRecord.Incomplete;
    }
}
