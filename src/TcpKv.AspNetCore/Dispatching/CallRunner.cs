using System.Runtime;
using TcpKv.AspNetCore.Transport;
using TcpKv.Engine.Interop;
using TcpKv.Engine.Models.Loops.Calls;

namespace TcpKv.AspNetCore.Dispatching;

/// <summary>
/// Runs and times one thread's calls into the application under <c>Dispatch=Auto</c>, on a loop or on the pool.
/// Each part of a call is charged to one profile: its connection's, and then that of each request that it enters.
/// </summary>
internal sealed class CallRunner : ICallRunner
{
    // A hand-over takes most of a millisecond, and this many in a row are as much as the other connections should lose.
    private const int StuckCallsOfABurst = 4;
    private const long LongComputationTicks = 2 * TimeSpan.TicksPerMillisecond;
    private const long LongSleepTicks = 10 * TimeSpan.TicksPerMillisecond;

    [ThreadStatic] private static CallRunner? _current;
    [ThreadStatic] private static CallRunner? _ofPoolThread;

    private readonly ThreadUsage _thread = new();
    private readonly ExecutionContext _cleanContext = ExecutionContext.Capture()!;
    private CallTimer _timer;
    private Charge _charge;
    private SocketWriter? _deferredSend;
    private PoolHop? _hop;
    private (long Time, long CpuTicks, bool WasAsleep) _atHandOver;
    private bool _isInBurst;
    private volatile bool _isHandedOver;

    public CallRunner(bool isOnLoop)
    {
        IsOnLoop = isOnLoop;
        _timer = new CallTimer(_thread);
    }

    /// <summary>Null unless the calling thread is inside such a call.</summary>
    public static CallRunner? Current => _current;

    public bool IsOnLoop { get; }

    /// <summary>Whether the request goes on on the pool, once this call has returned.</summary>
    public bool IsHopping { get; private set; }

    /// <summary>Whose call it is.</summary>
    public ConnectionDispatcher? Connection { get; private set; }

    /// <summary>For a work item of the thread pool.</summary>
    public static void RunOnPool(ConnectionDispatcher connection, Charge charge, Action<object?> callback, object? state) =>
        (_ofPoolThread ??= new CallRunner(isOnLoop: false)).Run(connection, charge, callback, state, LoopCall.Now);

    public void Run(in LoopCall call, long now, int stuckCalls)
    {
        _isInBurst = stuckCalls >= StuckCallsOfABurst;
        var connection = (ConnectionDispatcher)call.Owner;
        Charge charge = connection.NextCharge();
        if (charge.Profile!.UsesPool)
        {
            new PoolCall(connection, charge, call.Callback, call.State).Queue();
            return;
        }

        Run(connection, charge, call.Callback, call.State, now);
        // The pool cleans up after each work item in the same way.
        SynchronizationContext.SetSynchronizationContext(null);
        ExecutionContext.Restore(_cleanContext);
        FinishDeferredWork();
    }

    public void OnHandOver()
    {
        (ConnectionDispatcher? connection, CallProfile? profile) = (Connection, _charge.Profile);
        _atHandOver = (LoopCall.Now, _thread.CpuTicks, _thread.IsAsleep);
        connection?.OnHandOver(profile, seemsSlow: _atHandOver.WasAsleep || _timer.SeemsToCompute(_atHandOver.Time, _atHandOver.CpuTicks));
        _isHandedOver = true;
        FinishDeferredWork();
    }

    /// <summary>Charges what follows to another profile. If that belongs on the pool, the task ends there.</summary>
    public Task Enter(Charge charge)
    {
        long now = LoopCall.Now;
        Settle(now);
        bool belongsOnPool = charge.Profile!.UsesPool || (_isInBurst && !charge.Profile.HasBeenFast);
        if (!IsOnLoop || _isHandedOver || !belongsOnPool)
        {
            Begin(charge, now);
            return Task.CompletedTask;
        }

        // It is queued only once this call has returned: were it over before the caller awaits it, the request would go on here.
        var hop = new PoolHop(Connection!, charge);
        IsHopping = true;
        Interlocked.Exchange(ref _hop, hop)?.Queue();
        if (_isHandedOver) FinishDeferredWork();
        return hop.Task;
    }

    /// <summary>Has the bytes sent as the call ends or loses its loop, so that all that it flushes leaves in one send.</summary>
    public bool TryDeferSend(ConnectionDispatcher connection, SocketWriter writer)
    {
        if (!IsOnLoop || connection != Connection) return false;

        Interlocked.Exchange(ref _deferredSend, writer);
        return !_isHandedOver;
    }

    private void Run(ConnectionDispatcher connection, Charge charge, Action<object?> callback, object? state, long now)
    {
        Connection = connection;
        IsHopping = false;
        _current = this;
        Begin(charge, now);
        try
        {
            callback(state);
            Settle(LoopCall.Now);
        }
        finally
        {
            _current = null;
            Connection = null;
            _charge = default;
        }
    }

    private void Begin(Charge charge, long now)
    {
        _charge = charge;
        _timer.Start(now, charge.Profile!.IsMeasured);
    }

    private void Settle(long now)
    {
        Charge charge = _charge;
        if (charge.Profile is not { } profile) return;

        // Our own work, and the compiling of it, is charged to nobody.
        _charge = default;
        Verdict verdict = _isHandedOver && WasSlowSinceHandOver(now) ? Verdict.Slow : _timer.Stop(now);
        if (verdict is Verdict.None or Verdict.Fast && !profile.HasBeenFast) profile.HasBeenFast = true;
        if (verdict != Verdict.None) Connection!.Record(charge, verdict);
    }

    // Nothing was read as the call began, so it is judged by what it did afterwards. A later request in it has its own timer.
    private bool WasSlowSinceHandOver(long now)
    {
        (long time, long cpuTicks, bool wasAsleep) = _atHandOver;
        _atHandOver = (now, long.MaxValue, false);
        long computing = _thread.CpuTicks - cpuTicks;
        return (wasAsleep && now - time - computing >= LongSleepTicks)
            || computing >= LongComputationTicks + (CallTimer.LoadingPerCompiling * JitInfo.GetCompilationTime(currentThread: true).Ticks);
    }

    private void FinishDeferredWork()
    {
        Interlocked.Exchange(ref _deferredSend, null)?.Send();
        if (_hop is not null) Interlocked.Exchange(ref _hop, null)?.Queue();
    }
}
