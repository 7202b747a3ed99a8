using System.Buffers;
using System.Diagnostics.CodeAnalysis;
using System.Threading.Channels;

namespace TcpKv.Client.Calls;

/// <summary>
/// One connection from the attempt to open it until its end, with a write loop, a read loop and a timer. A call belongs
/// to one connection and ends with it, which is why nothing can be sent twice.
/// </summary>
[SuppressMessage("Design", "CA1001", Justification = "End disposes the timer, and a token source without one holds nothing.")]
internal sealed class CallConnection
{
    // This is about twice the largest frame, so there is always room after the start of an unfinished one.
    private const int ReadBufferBytes = 128 * 1024;

    private readonly Lock _gate = new();
    private readonly ServerAddress _server;
    private readonly KeyValueClientOptions _options;
    private readonly Connector _connector;
    private readonly CallTable _calls;
    private readonly Codec _codec;
    private readonly ITimer _timer;
    private readonly Action<object?, CancellationToken> _cancel;
    private readonly CancellationTokenSource _ended = new();
    private readonly Channel<bool> _wakeWriter = Channel.CreateBounded<bool>(1);
    private TimeSpan _timerDue = TimeSpan.MaxValue;
    private bool _isWriterAsleep;
    private bool _isConnected;

    public CallConnection(ServerAddress server, KeyValueClientOptions options, Connector connector, CodecFactory createCodec)
    {
        (_server, _options, _connector) = (server, options, connector);
        _calls = new CallTable(server, options);
        _codec = createCodec(_calls, options);
        _timer = options.Time.CreateTimer(_ => ExpireCalls(), null, Timeout.InfiniteTimeSpan, Timeout.InfiniteTimeSpan);
        _cancel = (call, token) => Cancel((Call)call!, token);
    }

    private bool HasEnded => _ended.IsCancellationRequested;

    // The commonest cause of a first call going wrong is that the client was given another of the server's ports.
    private string Hint => _isConnected && !_connector.HasEverReplied ? $" Is that its {_codec.ProtocolName} port?{_connector.TlsHint}" : "";

    /// <summary>Takes on a call, unless the connection has ended.</summary>
    public bool TryStart(Call call, CancellationToken cancellationToken)
    {
        bool wakesWriter;
        lock (_gate)
        {
            if (HasEnded)
                return false;

            if (_calls.Count >= _options.MaxCallsInFlight)
            {
                call.SetException(new TcpKvBusyException(_server, $"{_calls.Count} calls already wait for {_server}, which is MaxCallsInFlight."));
                return true;
            }

            _calls.Add(call);
            _codec.Enqueue(call);
            call.Cancellation = cancellationToken.UnsafeRegister(_cancel, call);
            ArmTimer(call.Deadline);
            (wakesWriter, _isWriterAsleep) = (_isWriterAsleep, false);
        }

        // The writer wakes on the thread pool, behind the callers that are ready to run, so their calls leave in one send.
        if (wakesWriter)
            _wakeWriter.Writer.TryWrite(true);

        return true;
    }

    /// <summary>Fails every waiting call and closes the socket. Only the first reason counts.</summary>
    public void End(Func<Exception> createError)
    {
        lock (_gate)
        {
            if (HasEnded)
                return;

            // The cancellation is asynchronous, so that the loops don't unwind inside the lock.
            _ = _ended.CancelAsync();
            _wakeWriter.Writer.Complete();
            _timer.Dispose();
            _calls.FailAll(createError);
        }
    }

    public Task RunAsync() => EndOnErrorAsync(async () =>
    {
        using Stream stream = await _connector.ConnectAsync(_ended.Token).ConfigureAwait(false);
        _isConnected = true;
        await Task.WhenAll(EndOnErrorAsync(() => WriteAsync(stream)), EndOnErrorAsync(() => ReadAsync(stream))).ConfigureAwait(false);
    });

    private async Task EndOnErrorAsync(Func<Task> work)
    {
        try
        {
            await work().ConfigureAwait(false);
        }
        catch (Exception error)
        {
            End(() => error switch
            {
                TcpKvConnectionException => new TcpKvConnectionException(_server, error.Message, error.InnerException),
                InvalidDataException => new TcpKvProtocolException(_server, $"{_server} sent {error.Message}.{Hint}"),
                _ => new TcpKvConnectionException(_server, $"Lost the connection to {_server}: {error.GetBaseException().Message.TrimEnd('.')}.{Hint}", error),
            });
        }
    }

    private async Task WriteAsync(Stream stream)
    {
        // This lets the read loop start even if the write loop always has more requests to send.
        await Task.Yield();
        using IMemoryOwner<byte> lease = MemoryPool<byte>.Shared.Rent(Codec.BatchBytes);
        Memory<byte> batch = lease.Memory[..Codec.BatchBytes];
        do
        {
            while (WriteRequests(batch.Span) is > 0 and int length)
                await stream.WriteAsync(batch[..length], _ended.Token).ConfigureAwait(false);
        }
        while (await _wakeWriter.Reader.WaitToReadAsync().ConfigureAwait(false) && _wakeWriter.Reader.TryRead(out _));
    }

    /// <summary>Gives 0 once nothing is left to send. The next call then wakes the writer.</summary>
    private int WriteRequests(Span<byte> batch)
    {
        lock (_gate)
        {
            int length = HasEnded ? 0 : _codec.WriteRequests(batch);
            _isWriterAsleep = length == 0;
            return length;
        }
    }

    private async Task ReadAsync(Stream stream)
    {
        using IMemoryOwner<byte> lease = MemoryPool<byte>.Shared.Rent(ReadBufferBytes);
        Memory<byte> buffer = lease.Memory;
        int unparsed = 0;
        while (await stream.ReadAsync(buffer[unparsed..], _ended.Token).ConfigureAwait(false) is > 0 and int received)
        {
            Memory<byte> input = buffer[..(unparsed + received)];
            Memory<byte> rest = input[ReadReplies(input.Span)..];
            rest.CopyTo(buffer);
            unparsed = rest.Length;
        }

        throw new EndOfStreamException("the server closed it");
    }

    private int ReadReplies(ReadOnlySpan<byte> input)
    {
        try
        {
            lock (_gate)
            {
                int used = HasEnded ? 0 : _codec.ReadReplies(input);
                if (used > 0)
                    _connector.ResetBackOff();

                return used;
            }
        }
        finally
        {
            foreach ((Call call, byte[]? value) in _calls.Answered)
                call.SetResult(value);

            _calls.Answered.Clear();
        }
    }

    private void Cancel(Call call, CancellationToken token)
    {
        lock (_gate)
            _calls.Cancel(call, token);
    }

    private void ExpireCalls()
    {
        lock (_gate)
        {
            _timerDue = TimeSpan.MaxValue;
            if (_calls.Expire(Hint))
                ArmTimer(_calls.NextDeadline);
            else
                End(() => new TcpKvConnectionException(_server, $"Gave up the connection to {_server}: a reply is long overdue."));
        }
    }

    // The timer is not moved when a call ends. It fires early and is set again, so a busy connection sets it only once in each time-out.
    private void ArmTimer(TimeSpan due)
    {
        if (due >= _timerDue)
            return;

        _timerDue = due;
        _timer.Change(TimeSpan.FromMilliseconds(Math.Max(1, Math.Ceiling((due - _calls.Now).TotalMilliseconds))), Timeout.InfiniteTimeSpan);
    }
}
