<!-- A biped of about 25 kg that moves in the x-z plane. Its hips are 0.85 m up when its legs are straight. -->
<mujoco model="biped">
  <option timestep="0.005" integrator="implicitfast"/>
  <default>
    <joint axis="0 1 0" armature="0.05" damping="1.5"/>
    <!-- The parts touch the floor but not each other. -->
    <geom type="capsule" contype="1" conaffinity="0" friction="1"/>
    <motor ctrlrange="-1 1"/>
  </default>
  <worldbody>
    <geom name="floor" type="plane" size="0 0 1" conaffinity="1"/>
    <body name="torso" pos="0 0 0.86">
      <joint name="forward" type="slide" axis="1 0 0" armature="0" damping="0"/>
      <joint name="rise" type="slide" axis="0 0 1" armature="0" damping="0"/>
      <joint name="lean" armature="0" damping="0"/>
      <geom fromto="0 0 0.05 0 0 0.45" size="0.08"/>
      <body name="left_thigh">
        <joint name="left_hip" range="-80 40"/>
        <geom fromto="0 0 0 0 0 -0.4" size="0.05"/>
        <body name="left_shin" pos="0 0 -0.4">
          <joint name="left_knee" range="-2 120"/>
          <geom fromto="0 0 0 0 0 -0.4" size="0.04"/>
          <body name="left_foot" pos="0 0 -0.42">
            <joint name="left_ankle" range="-40 40"/>
            <geom fromto="-0.06 0 0 0.16 0 0" size="0.03"/>
          </body>
        </body>
      </body>
      <body name="right_thigh">
        <joint name="right_hip" range="-80 40"/>
        <geom fromto="0 0 0 0 0 -0.4" size="0.05"/>
        <body name="right_shin" pos="0 0 -0.4">
          <joint name="right_knee" range="-2 120"/>
          <geom fromto="0 0 0 0 0 -0.4" size="0.04"/>
          <body name="right_foot" pos="0 0 -0.42">
            <joint name="right_ankle" range="-40 40"/>
            <geom fromto="-0.06 0 0 0.16 0 0" size="0.03"/>
          </body>
        </body>
      </body>
    </body>
  </worldbody>
  <actuator>
    <motor joint="left_hip" gear="40"/>
    <motor joint="left_knee" gear="40"/>
    <motor joint="left_ankle" gear="20"/>
    <motor joint="right_hip" gear="40"/>
    <motor joint="right_knee" gear="40"/>
    <motor joint="right_ankle" gear="20"/>
  </actuator>
</mujoco>
