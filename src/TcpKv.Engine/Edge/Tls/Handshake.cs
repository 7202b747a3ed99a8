using System.Buffers;
using System.Diagnostics.CodeAnalysis;
using System.Net.Security;
using TcpKv.Engine.Core;

namespace TcpKv.Engine.Edge.Tls;

/// <summary>
/// One TLS handshake, in steps: each takes the records that have come, on one of the <see cref="HandshakeThreads"/>.
/// While a step is under way the connection's thread may only ask <see cref="IsBusy"/>, or <see cref="Abandon"/> it.
/// </summary>
[SuppressMessage("Design", "CA1001", Justification = "The stage takes the streams over, or abandons them.")]
internal sealed class Handshake(TlsPort port, Connection connection)
{
    private readonly Lock _gate = new();
    private byte[] _records = [];
    private Task? _task;
    private volatile bool _isBusy;
    private bool _isAbandoned;
    private bool _wasClientRefused;

    public bool IsBusy => _isBusy;

    public bool HasBegun => _task is not null;

    public bool HasSucceeded => _task is { IsCompletedSuccessfully: true };

    /// <summary>What the last step has to say to the peer.</summary>
    public ArrayBufferWriter<byte> Output { get; } = new();

    /// <summary>How much of its input the last step took. The rest is the client's first request.</summary>
    public int UsedBytes { get; private set; }

    public Exception? Error { get; private set; }

    public HandshakeFault Fault => Error is UnknownServerNameException ? HandshakeFault.ServerName
        : _wasClientRefused ? HandshakeFault.ClientCertificate
        : HandshakeFault.Negotiation;

    /// <summary>Made by the first step, so that a peer that says nothing costs little.</summary>
    public RecordStream? Records { get; private set; }

    public SslStream? Stream { get; private set; }

    public void BeginStep(ReadOnlySpan<byte> records)
    {
        _records = records.ToArray();
        _isBusy = true;
        connection.Server.Edge.Handshakes.Queue(this);
    }

    public void RunStep()
    {
        try
        {
            if (!Volatile.Read(ref _isAbandoned)) FeedRecords();
        }
        catch (Exception error)
        {
            Error = error;
        }
        lock (_gate)
        {
            _isBusy = false;
            if (_isAbandoned) Stream?.Dispose();
        }
        connection.RequestTurn();
    }

    public void Abandon()
    {
        lock (_gate)
        {
            _isAbandoned = true;
            if (!_isBusy) Stream?.Dispose();
        }
    }

    private void FeedRecords()
    {
        Records ??= new RecordStream(Output);
        Stream ??= new SslStream(Records);
        _task ??= Stream.AuthenticateAsServerAsync(ChooseOptions, state: null);
        UsedBytes = 0;
        while (!HasEnded() && TlsRecord.Measure(_records.AsSpan(UsedBytes)) is > 0 and int length)
        {
            Records.Feed(_records.AsMemory(UsedBytes, length));
            UsedBytes += length;
        }
        _records = [];
        if (_task.IsCompleted) _task.GetAwaiter().GetResult();
    }

    // The runtime runs a step on the thread that feeds it, but doesn't promise to.
    private bool HasEnded()
    {
        SpinWait.SpinUntil(() => _task!.IsCompleted || Records!.IsWaiting);
        return _task!.IsCompleted;
    }

    private ValueTask<SslServerAuthenticationOptions> ChooseOptions(
        SslStream stream, SslClientHelloInfo hello, object? state, CancellationToken cancellation) =>
        new(port.OptionsFor(hello.ServerName, onClientRefused: () => _wasClientRefused = true));
}
