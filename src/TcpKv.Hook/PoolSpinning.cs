using TcpKv.Engine.Diagnostics;

namespace TcpKv.Hook;

/// <summary>Makes the setting that the package's build puts into an app.</summary>
internal static class PoolSpinning
{
    private static bool _isStoppedByHook;

    /// <summary>Stops the spinning if TcpKv is on and nobody has chosen a value. If TcpKv is off, it takes an earlier stop back.</summary>
    public static void Follow(bool isOn)
    {
        if (!isOn)
        {
            Restore();
        }
        else if (!SpinLimit.IsGiven)
        {
            AppContext.SetData(SpinLimit.Setting, "0");
            _isStoppedByHook = true;
        }
    }

    /// <summary>This also runs when the engine can't be loaded, so it may use nothing of the engine's but a constant.</summary>
    public static void Restore()
    {
        if (_isStoppedByHook && AppContext.GetData(SpinLimit.Setting) is "0") AppContext.SetData(SpinLimit.Setting, null);
        _isStoppedByHook = false;
    }
}
