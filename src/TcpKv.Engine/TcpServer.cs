using System.Diagnostics.Metrics;
using System.Net;
using System.Net.Sockets;
using Microsoft.Extensions.Logging;
using Microsoft.Extensions.Logging.Abstractions;
using TcpKv.Engine.Core;
using TcpKv.Engine.Diagnostics;
using TcpKv.Engine.Edge;
using TcpKv.Engine.Edge.Listening;
using TcpKv.Engine.Models;

namespace TcpKv.Engine;

/// <summary>
/// A TCP server: one I/O model, and a handler for each port. Call <c>Listen</c> for each port, then
/// <see cref="Start"/>. It runs once: make a new one to start again.
/// </summary>
public sealed class TcpServer : IAsyncDisposable, IDisposable
{
    // A reset needs only a moment of the connection's thread, so this runs out only if a handler is stuck.
    private static readonly TimeSpan AbortTimeout = TimeSpan.FromSeconds(2);
    private static readonly TimeSpan CleanupTimeout = TimeSpan.FromSeconds(2);

    private readonly Lock _gate = new();
    private readonly ServerContext _context;
    private readonly IMeterFactory? _meterFactory;
    private readonly List<Listener> _listeners = [];
    private SocketActivation? _inheritedSockets;
    private Running? _running;
    private Task? _drainDelay;
    private Task? _stopped;

    /// <summary>Makes a server that isn't listening yet.</summary>
    /// <param name="options">The settings, or null for the defaults.</param>
    /// <param name="loggerFactory">Where to log, or null for nowhere.</param>
    /// <param name="meterFactory">What makes the <c>TcpKv.Engine</c> meter, or null for a meter of the server's own.</param>
    /// <exception cref="ArgumentException">An option is out of range.</exception>
    public TcpServer(TcpServerOptions? options = null, ILoggerFactory? loggerFactory = null, IMeterFactory? meterFactory = null)
    {
        ILogger logger = (loggerFactory ?? NullLoggerFactory.Instance).CreateLogger<TcpServer>();
        _context = new ServerContext((options ?? new()).ValidatedCopy(), logger, TimeProvider.System);
        Edge = new ServerEdge(_context.Options, _context.Telemetry.Wrap(logger), TimeProvider.System);
        _meterFactory = meterFactory;
    }

    /// <summary>The ports, in the order they were added.</summary>
    public IReadOnlyList<Listener> Listeners => _listeners;

    /// <summary>Whether the server has started and hasn't begun to stop: the answer for a readiness probe.</summary>
    public bool IsAccepting => _running is not null && _drainDelay is null;

    /// <summary>False while a loop, or another thread that connections share, is stuck: the answer for a liveness probe.</summary>
    public bool IsHealthy => _running?.Watchdog.IsHealthy ?? true;

    /// <summary>The model in use. Once the server has started, <see cref="IoModel.Auto"/> has become the one that it chose.</summary>
    public IoModel Model => _context.Options.Model;

    internal ServerContext Context => _context;

    internal ServerEdge Edge { get; }

    /// <summary>Adds a port.</summary>
    /// <param name="port">The port, or 0 for any free one.</param>
    /// <param name="createHandler">Makes the handler for each new connection. It may be called by several threads at once.</param>
    /// <param name="options">The port's settings, or null for the defaults.</param>
    public Listener Listen(int port, Func<FrameHandler> createHandler, ListenerOptions? options = null) =>
        Listen(ListenAddress.From(port), createHandler, options);

    /// <summary>Adds a port at an address of its own.</summary>
    /// <param name="endPoint">An <see cref="IPEndPoint"/>, a Unix socket, or a <see cref="DnsEndPoint"/> for localhost.</param>
    /// <param name="createHandler">Makes the handler for each new connection. It may be called by several threads at once.</param>
    /// <param name="options">The port's settings, or null for the defaults.</param>
    public Listener Listen(EndPoint endPoint, Func<FrameHandler> createHandler, ListenerOptions? options = null) =>
        Listen(ListenAddress.From(endPoint), createHandler, options);

    /// <summary>Adds a port on a socket that is bound already, such as one that a parent process keeps open across restarts.</summary>
    /// <param name="socket">It stays the caller's, to close once the server has stopped. The server makes it non-blocking, and never shuts it down.</param>
    /// <param name="createHandler">Makes the handler for each new connection. It may be called by several threads at once.</param>
    /// <param name="options">The port's settings, or null for the defaults.</param>
    public Listener Listen(Socket socket, Func<FrameHandler> createHandler, ListenerOptions? options = null) =>
        Listen(ListenAddress.From(socket), createHandler, options);

    /// <summary>Binds every port and starts serving.</summary>
    /// <exception cref="TcpServerStartException">A port can't be bound, or this system can't run the model.</exception>
    public void Start()
    {
        lock (_gate)
        {
            ThrowIfUsed();
            if (_context.Options.MaxConnections is null && _listeners.Exists(listener => listener.Options.Tls is not null))
                _context.Admission.FitTlsSessions(GC.GetGCMemoryInfo().TotalAvailableMemoryBytes);

            // This comes before the ports are bound, since a socket that goes unused may be what keeps one from binding.
            _inheritedSockets?.ReportUnused(Edge.Log, _listeners.Select(listener => listener.Options.Name));

            // The model comes before the first socket, which fixes the runtime's socket settings for good.
            Model model = ModelSelector.Create(_context);
            try
            {
                _listeners.ForEach(listener => listener.Bind());
                model.Start(_listeners);
            }
            catch
            {
                _context.Phase = ServerPhase.Aborting;
                Release(model);
                _stopped = Task.CompletedTask;
                throw;
            }
            var watchdog = new Watchdog(_context, model.Loads);
            _running = new Running(model, watchdog, new EngineMetrics(_context, Edge, model.Loads, watchdog.Utilization, CopyListeners, _meterFactory));
            _listeners.ForEach(listener => listener.Announce());
            if (_listeners.Count > 0) StartReport.Started(_context.Options, isTransport: false, _listeners);
            _context.Telemetry.Start(_context.Log.EventsDropped);
        }
    }

    /// <summary>
    /// Drains: stops accepting, lets what has begun finish (a handshake, a frame, a conversation, and the first request of a
    /// connection under 2 s old), and closes each connection in order after its replies. The ones that remain after
    /// <see cref="TcpServerOptions.DrainTimeoutSeconds"/> are reset.
    /// </summary>
    /// <remarks>The drain waits for a handler that owes a reply, so for such a caller the task ends as the drain begins.</remarks>
    /// <param name="cancellationToken">Cuts the drain short, as if its time had run out.</param>
    public Task StopAsync(CancellationToken cancellationToken = default)
    {
        lock (_gate) _stopped ??= _running is null ? Task.CompletedTask : DrainAsync(_running, cancellationToken);
        return _context.StopCallers.TaskForCaller(_stopped, _context);
    }

    /// <inheritdoc cref="Dispose"/>
    public ValueTask DisposeAsync() => new(StopForDisposal());

    /// <summary>Stops the server, as <see cref="StopAsync"/> does, and waits for that, unless a handler of its own is the caller.</summary>
    public void Dispose() => StopForDisposal().GetAwaiter().GetResult();

    internal Listener Listen(ListenAddress address, Func<FrameHandler> createHandler, ListenerOptions? options)
    {
        ArgumentNullException.ThrowIfNull(createHandler);
        options ??= new ListenerOptions();
        if (_context.Options.Ports.TryGetValue(options.Name, out PortConfiguration? configured))
            (address, options) = configured.Override(address, options);
        options.Validate();
        _inheritedSockets ??= new SocketActivation(Environment.GetEnvironmentVariable);
        address = _inheritedSockets.Find(options.Name) ?? address;
        lock (_gate)
        {
            ThrowIfUsed();
            _listeners.Add(new Listener(_context, Edge, address, createHandler, options));
            return _listeners[^1];
        }
    }

    /// <summary>Fails readiness, and waits out <see cref="TcpServerOptions.DrainDelaySeconds"/>, counted from the first call.</summary>
    internal async Task DelayDrainAsync(CancellationToken cancellationToken)
    {
        lock (_gate) _drainDelay ??= Task.Delay(TimeSpan.FromSeconds(_running is null ? 0 : _context.Options.DrainDelaySeconds), CancellationToken.None);
        await _drainDelay.WaitAsync(cancellationToken).ConfigureAwait(ConfigureAwaitOptions.SuppressThrowing);
    }

    /// <summary>Binds one more port of a server that is running.</summary>
    internal void AddListener(Listener listener)
    {
        lock (_gate)
        {
            if (_running is null || _stopped is not null) throw new InvalidOperationException("The server isn't running.");

            listener.Bind();
            _listeners.Add(listener);
            _running.Model.Add(listener);
        }
    }

    /// <summary>Frees a port. Its connections go on.</summary>
    internal Task RemoveListenerAsync(Listener listener)
    {
        lock (_gate) return _stopped is null && _listeners.Remove(listener) ? _running!.Model.RemoveAsync(listener) : Task.CompletedTask;
    }

    // The drain waits for the handler that called, so that handler can't wait for the drain.
    private Task StopForDisposal()
    {
        Task stopped = StopAsync();
        return _context.Workers.FindCallingConnection() is null ? stopped : Task.CompletedTask;
    }

    private List<Listener> CopyListeners()
    {
        lock (_gate) return [.. _listeners];
    }

    private async Task DrainAsync(Running running, CancellationToken cancellationToken)
    {
        // With no port left open, as once Kestrel has unbound its endpoints, there is nothing to wait for.
        bool hasOpenPort = _listeners.Exists(listener => listener.IsAccepting);
        await DelayDrainAsync(hasOpenPort ? cancellationToken : new CancellationToken(canceled: true)).ConfigureAwait(false);
        _context.Phase = ServerPhase.Draining;
        running.Model.StopAccepting();
        _context.Log.Draining(_context.Admission.Open);
        running.Model.ScheduleAllConnections();

        Task empty = _context.Admission.CloseAndWaitUntilEmpty();
        TimeSpan limit = TimeSpan.FromSeconds(_context.Options.DrainTimeoutSeconds);
        TimeSpan closingTime = Drain.ClosingTime(limit);
        await empty.WaitAsync(limit - closingTime, cancellationToken).ConfigureAwait(ConfigureAwaitOptions.SuppressThrowing);
        if (!empty.IsCompleted)
        {
            // A peer that has stalled inside a frame still gets its last replies, and an orderly close.
            _context.Phase = ServerPhase.Finishing;
            running.Model.ScheduleAllConnections();
            await empty.WaitAsync(closingTime, cancellationToken).ConfigureAwait(ConfigureAwaitOptions.SuppressThrowing);
        }
        if (!empty.IsCompleted)
        {
            _context.Log.DrainCutShort(_context.Admission.Open);
            _context.Phase = ServerPhase.Aborting;
            running.Model.ScheduleAllConnections();
            await empty.WaitAsync(AbortTimeout, CancellationToken.None).ConfigureAwait(ConfigureAwaitOptions.SuppressThrowing);
        }

        await _context.Cleanups.WhenIdle().WaitAsync(CleanupTimeout, CancellationToken.None).ConfigureAwait(ConfigureAwaitOptions.SuppressThrowing);
        running.Watchdog.Dispose();
        running.Metrics.Dispose();
        await Task.Run(() => Release(running.Model), CancellationToken.None).ConfigureAwait(false);
    }

    private void Release(Model model)
    {
        model.Dispose();
        Edge.Dispose();
        _listeners.ForEach(listener => listener.Unbind());
        _context.Telemetry.Dispose();
    }

    private void ThrowIfUsed()
    {
        if (_running is not null || _stopped is not null)
            throw new InvalidOperationException("The server has already been started or stopped.");
    }

    private sealed record Running(Model Model, Watchdog Watchdog, EngineMetrics Metrics);
}
