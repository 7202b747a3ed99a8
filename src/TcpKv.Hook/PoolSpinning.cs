namespace TcpKv.Hook;

/// <summary>The setting that the package's build puts into an app. The runtime reads it once, when the thread pool is first used.</summary>
internal static class PoolSpinning
{
    private const string Setting = "System.Threading.ThreadPool.UnfairSemaphoreSpinLimit";

    private static readonly string[] Variables = ["DOTNET_ThreadPool_UnfairSemaphoreSpinLimit", "COMPlus_ThreadPool_UnfairSemaphoreSpinLimit"];

    private static bool _isStoppedByHook;

    /// <summary>Stops the spinning if TcpKv is on and nobody has chosen a value. If TcpKv is off, it takes an earlier stop back.</summary>
    public static void Follow(bool isOn)
    {
        bool isChosen = !Equals(AppContext.GetData(Setting), _isStoppedByHook ? "0" : null)
            || Variables.Any(variable => !string.IsNullOrEmpty(Environment.GetEnvironmentVariable(variable)));
        if (isChosen || isOn == _isStoppedByHook) return;

        AppContext.SetData(Setting, isOn ? "0" : null);
        _isStoppedByHook = isOn;
    }
}
