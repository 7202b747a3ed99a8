using System.Buffers;
using System.Diagnostics;
using System.Net.Security;
using System.Runtime.CompilerServices;
using TcpKv.Engine.Core;

namespace TcpKv.Engine.Edge.Tls;

/// <summary>TLS between a socket and its handler. The handshake runs elsewhere, and records are handled in the connection's turn.</summary>
internal sealed class TlsStage(TlsPort port, Connection owner) : StreamStage, IBufferWriter<byte>
{
    // A client's first flight, with a long chain of certificates, fits several times.
    private const int MaxBytesDuringStep = 64 * 1024;

    private Handshake? _handshake = new(port, owner);
    private long _stepBeganAt = ServerContext.Never;
    private long _dueBeforeStep;
    private ByteQueue _input;
    private RecordStream? _records;
    private SslStream? _stream;
    private TlsInfo? _info;

    // A record with no data, such as a key update, leaves a read waiting, with its buffer, for the next.
    private ValueTaskAwaiter<int> _read;
    private byte[]? _readBuffer;

    public override TlsInfo? Tls => _stream is null ? null : _info ??= TlsInfo.From(_stream);

    public override bool WantsInput => !IsInStep || _input.Length < MaxBytesDuringStep;

    public override bool HasPartOfRecord => !_input.IsEmpty;

    public override int HeldBytes => _input.Capacity + (_readBuffer?.Length ?? 0);

    private bool IsInStep => _stepBeganAt != ServerContext.Never;

    public override void Receive(Connection connection, ReadOnlySpan<byte> bytes)
    {
        _input.Append(bytes, connection.Pool);
        if (_handshake is null) Decrypt();
    }

    public override void Advance(Connection connection)
    {
        if (_handshake is { IsBusy: false }) ContinueHandshake(_handshake);
        if (connection.Input.HasEnded && !IsInStep) connection.DeliverEnd();
    }

    public override void Encode(Connection connection, ReadOnlySpan<byte> bytes)
    {
        try
        {
            _stream!.Write(bytes);
        }
        catch (Exception error) when (IsFaultOfSession(error))
        {
            connection.Abort(CloseReason.ConnectionLost);
        }
    }

    public override void Close(Connection connection)
    {
        if (_handshake is not null) connection.Listener.Edge.NoteUnfinished(connection);
        _handshake?.Abandon();
        _stream?.Dispose();
        _input.Clear(connection.Pool);

        // Left to the collector, since the read that has it never ends.
        _readBuffer = null;
        base.Close(connection);
    }

    Span<byte> IBufferWriter<byte>.GetSpan(int sizeHint) => Wire.Reserve(Math.Max(sizeHint, 1), owner.Pool);

    Memory<byte> IBufferWriter<byte>.GetMemory(int sizeHint) => throw new NotSupportedException();

    void IBufferWriter<byte>.Advance(int count) => Wire.Commit(count);

    protected override void WriteFarewell(Connection connection)
    {
        try
        {
            // It writes close_notify, which never waits here.
            _stream?.ShutdownAsync().GetAwaiter().GetResult();
        }
        catch (Exception error) when (IsFaultOfSession(error))
        {
            // The FIN is all that a broken session can get.
        }
    }

    private static bool IsFaultOfSession(Exception error) => error is not OutOfMemoryException;

    private void ContinueHandshake(Handshake handshake)
    {
        if (IsInStep) EndStep(handshake);

        if (handshake.Error is { } error) Refuse(handshake.Fault, error.GetBaseException().Message);
        else if (handshake.HasSucceeded) Establish(handshake);
        else if (TlsRecord.Measure(_input.Span) == TlsRecord.Invalid) Refuse(HandshakeFault.NotTls, "the peer doesn't speak TLS");
        else if (TlsRecord.Measure(_input.Span) != TlsRecord.Incomplete) BeginStep(handshake);
    }

    // The wait for a thread is the server's own, so the handshake's clock stands still.
    private void BeginStep(Handshake handshake)
    {
        _stepBeganAt = owner.Now;
        _dueBeforeStep = owner.Deadlines.PhaseDue;
        owner.Deadlines.PhaseDue = ServerContext.Never;
        handshake.BeginStep(_input.Span);
    }

    private void EndStep(Handshake handshake)
    {
        if (_dueBeforeStep != ServerContext.Never) owner.Deadlines.PhaseDue = _dueBeforeStep + (owner.Now - _stepBeganAt);
        _stepBeganAt = ServerContext.Never;
        _input.Consume(handshake.UsedBytes, owner.Pool);
        Wire.Append(handshake.Output.WrittenSpan, owner.Pool);
        handshake.Output.ResetWrittenCount();
    }

    private void Refuse(HandshakeFault fault, string detail)
    {
        owner.Listener.Edge.NoteFailure(RemoteEndPoint, fault, detail);
        owner.RefuseInput(CloseReason.HandshakeFailed);
    }

    private void Establish(Handshake handshake)
    {
        _handshake = null;
        _stream = handshake.Stream;
        _records = handshake.Records!;
        _records.Output = this;
        owner.Establish();
        Decrypt();
    }

    private void Decrypt()
    {
        int length = TlsRecord.Incomplete;
        while (owner.State == ConnectionState.Open && (length = TlsRecord.Measure(_input.Span)) > 0)
        {
            if (!TryDecryptRecord(length))
            {
                length = TlsRecord.Invalid;
                break;
            }
            _input.Consume(length, owner.Pool);
        }
        if (length == TlsRecord.Invalid) owner.Abort(CloseReason.ConnectionLost);
        else if (owner.State != ConnectionState.Open) _input.Clear(owner.Pool);
        else _input.Trim(owner.Pool);
    }

    private bool TryDecryptRecord(int length)
    {
        _records!.Feed(_input.Segment.AsMemory(0, length));
        if (_readBuffer is null)
        {
            _readBuffer = owner.Pool.Rent(TlsRecord.MaxPlainBytes);
#pragma warning disable CA2012 // It is awaited once, when it has completed.
            _read = _stream!.ReadAsync(_readBuffer).GetAwaiter();
#pragma warning restore CA2012
        }
        if (!_read.IsCompleted) return _records.IsWaiting;

        byte[] plain = _readBuffer;
        _readBuffer = null;
        try
        {
            int count = _read.GetResult();
            Debug.Assert(!_records.HasInput, "A record is read whole.");
            if (count == 0) owner.DeliverEnd();
            else owner.Deliver(plain.AsSpan(0, count));
            return true;
        }
        catch (Exception error) when (IsFaultOfSession(error))
        {
            return false;
        }
        finally
        {
            _read = default;
            owner.Pool.Return(plain);
        }
    }
}
